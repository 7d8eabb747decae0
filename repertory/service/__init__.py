"""What the three services share: their entry point, flags and health checks."""
