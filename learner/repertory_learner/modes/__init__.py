"""Each mode's source of batches: replay shards, a log, or generations of candidates."""
