"""From a config to a plan: defaults, conflicts between keys, and checks before training."""
