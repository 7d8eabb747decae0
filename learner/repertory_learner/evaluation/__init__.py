"""Scores and films snapshots on the actors, and chooses the best checkpoint."""
