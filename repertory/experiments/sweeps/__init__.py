"""Many runs: a grid, a search, or a population. A sweep's state is its folder."""
