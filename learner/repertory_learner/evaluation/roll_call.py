"""Finds out whether a run waits in vain at its end, with no actor to score its weights."""

import logging
from collections.abc import Callable

from repertory_learner.periods import Timer

log = logging.getLogger(__name__)

_SECONDS = 5.0
_MISSED_IN_A_ROW = 12
"""One proves nothing, since a busy replay service may answer too late."""


class RollCall:
    def __init__(self, has_actors: Callable[[], bool], seconds: float = _SECONDS) -> None:
        self._has_actors = has_actors
        self._timer = Timer(seconds)
        self._missed = 0

    def is_deserted(self) -> bool:
        if self._missed < _MISSED_IN_A_ROW and self._timer.rings():
            self._missed = 0 if self._has_actors() else self._missed + 1
            if self._missed == _MISSED_IN_A_ROW:
                log.warning("No actor is left to evaluate the final weights")
        return self._missed == _MISSED_IN_A_ROW
