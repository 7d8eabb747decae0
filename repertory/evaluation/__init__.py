"""Plays, records and films episodes, and turns them into scores."""
