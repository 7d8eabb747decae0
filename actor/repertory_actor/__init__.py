"""The actor: steps environments, cuts experience into blocks, and works off jobs."""
