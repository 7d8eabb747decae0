"""Until resolve.py calls conflicts.py alone."""

from repertory.planning.conflicts import check_hidden_keys, check_keys

__all__ = ["check_hidden_keys", "check_keys"]
