"""The replay service: tables, the limiter, weights, slots and jobs, over Redis."""
