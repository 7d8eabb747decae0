"""Proves the path through a GPU: its tests, real runs to their scores, and then their rates."""
