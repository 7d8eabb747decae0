"""Several agents in one environment, trained by the same algorithms on the same services."""
