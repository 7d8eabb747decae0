"""Finds, makes and steps environments. Nothing here imports torch."""
