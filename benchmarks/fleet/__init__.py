"""Large fleets and large policies."""
