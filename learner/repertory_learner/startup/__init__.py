"""What happens before the first update: the run's folder, the check and the group."""
