"""Uses a checkpoint in this process: loads its policy, and scores it."""
