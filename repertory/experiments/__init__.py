"""Sweeps, experiment trackers and plots."""
