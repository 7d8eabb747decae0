"""Logged episodes: reads them from the files that people have, and checks them."""
