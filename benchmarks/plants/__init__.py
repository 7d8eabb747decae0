"""Policies against the controllers that plants already have."""
