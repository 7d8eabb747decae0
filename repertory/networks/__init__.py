"""Networks, distributions over actions, and the optimiser."""
