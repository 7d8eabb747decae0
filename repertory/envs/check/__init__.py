"""Tries an environment before training."""
