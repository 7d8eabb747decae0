"""Observation and action spaces, of one agent or a game, and the columns that they make."""
