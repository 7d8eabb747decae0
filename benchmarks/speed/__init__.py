"""The learner's speed on a CPU: against peers, an older commit, and the machine's own limit."""
