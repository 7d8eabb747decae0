"""Has moved to repertory.config.upgrade."""

from repertory.config.upgrade import upgrade_trainer as completed

__all__ = ["completed"]
