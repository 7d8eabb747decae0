"""The actor's mode for simulators that drive themselves, and ask it for actions."""
