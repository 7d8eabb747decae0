"""One HTML page about some runs, for a reader who was not there."""
