"""The learner: the one training loop, whatever the algorithm."""
