"""Measures Repertory, alone and beside its peers. docs/benchmarks.md has method and results."""
