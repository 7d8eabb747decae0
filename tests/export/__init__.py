"""A package, so that its toys count as sound, and no process is started to try two copies."""
