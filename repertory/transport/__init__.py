"""Connections over gRPC and to Redis, with their tokens and certificates."""
