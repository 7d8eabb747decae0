"""Runs Redis and the services on this machine. Nothing here imports torch."""
