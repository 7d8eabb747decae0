"""Reads and checks what an environment returns: observations, rewards, masks and `info`."""
