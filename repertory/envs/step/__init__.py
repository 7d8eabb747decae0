"""Steps copies of an environment as a batch, in this process or in workers."""
