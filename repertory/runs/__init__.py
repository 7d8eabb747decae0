"""What a run stores: its folder, checkpoints, budgets and results."""
