"""Measures Repertory beside Stable-Baselines3. docs/benchmarks.md has the method and results."""
