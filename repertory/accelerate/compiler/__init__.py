"""Compiles the gradient steps of an update on a CPU. docs/architecture.md says how."""
