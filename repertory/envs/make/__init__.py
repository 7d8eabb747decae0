"""Finds the environment that a config names, and makes and wraps its copies."""
