"""Draws what runs have recorded. Nothing here imports torch."""
