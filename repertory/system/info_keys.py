"""The keys of `info` that hold the action that was taken. Environments and devices share them."""

from collections.abc import Mapping
from typing import Any

ACTION_TAKEN = "action_taken"
IS_INTERVENTION = "is_intervention"
ACTION_KEYS = (ACTION_TAKEN, "teleop_action", "action_intervention")
"""Ours, gym-hil's, and that of its earlier releases. gym-hil's count only in an intervention."""


def key_of_action(info: Mapping[str, Any]) -> str | None:
    """The key that says what was done in place of the last action, if any does."""
    keys = ACTION_KEYS if info.get(IS_INTERVENTION) else (ACTION_TAKEN,)
    return next((key for key in keys if info.get(key) is not None), None)
