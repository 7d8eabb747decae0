"""How large a log may be."""

from repertory.config.schema import ReplayConfig
from repertory.errors import InputError


def require_room(replay: ReplayConfig, rows: int = 0, size: int = 0, is_all: bool = True) -> None:
    """Unless that `is_all`, the log has been read only so far."""
    for key, needed, budget in (("rows", rows, replay.rows), ("bytes", size, replay.bytes)):
        if needed > budget:
            amount = f"{needed:,}" if is_all else f"at least {needed:,}"
            raise InputError(f"It has {amount} {key}, and replay.{key} is {budget:,}. Raise that.")
