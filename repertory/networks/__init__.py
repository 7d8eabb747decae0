"""The parts that algorithms are built from: networks, distributions and the optimiser."""
