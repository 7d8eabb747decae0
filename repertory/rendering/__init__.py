"""Frames from an environment, and the videos and windows that they go to."""
