"""Where batches come from: replay shards, a group of learners, or generations."""
