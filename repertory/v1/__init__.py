"""Stubs generated from proto/repertory/v1 by `make proto`."""
