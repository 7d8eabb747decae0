"""Logged episodes: reading them, checking them, and making batches of them."""
