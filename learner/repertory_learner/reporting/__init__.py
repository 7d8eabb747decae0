"""A run's numbers, for its folder, Prometheus, the log and the live display."""
