"""Starts a run's services: on this machine, on Kubernetes, or with Slurm."""
