"""Keeps a learner supplied with spare fetches, which it trains on if it would otherwise idle.

They travel beside the fetches that are due. They carry no reports, cost the limiter nothing, and
may stay unacknowledged for as long as the learner has no time for them.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable

from repertory.experience.rows import Array
from repertory.transport.refusals import Malformed
from repertory.v1.replay_pb2 import Fetch
from repertory_replay.table import PREFETCH, ReplayTable

_REST_FOR_DRAW = 2
"""A rest lasts so many times as long as the draw before it, or a fast learner's spare fetches would
take the time that the actors' blocks need."""


class SpareFetches:
    def __init__(self, table: ReplayTable, on_rested: Callable[[], None]) -> None:
        self._table = table
        self._on_rested = on_rested
        self._keys_in_flight: deque[Array | None] = deque()
        self._is_resting = False

    def fetch(self) -> Fetch | None:
        """Returns None if the learner has enough of them, or there is none to be had yet."""
        if len(self._keys_in_flight) == PREFETCH or self._is_resting:
            return None
        started = time.monotonic()
        if (draw := self._table.spare_draw()) is None:
            return None
        self._keys_in_flight.append(draw.keys)
        self._rest(_REST_FOR_DRAW * (time.monotonic() - started))
        return Fetch(rows=draw.rows, probabilities=draw.probabilities, weights=draw.weights)

    def acknowledge(self, priorities: bytes) -> None:
        if not self._keys_in_flight:
            raise Malformed("acknowledge_spare is set, but no spare fetch is outstanding")
        self._table.reprioritize(self._keys_in_flight[0], priorities)
        self._keys_in_flight.popleft()

    def _rest(self, seconds: float) -> None:
        self._is_resting = True
        asyncio.get_running_loop().call_later(seconds, self._end_rest)

    def _end_rest(self) -> None:
        self._is_resting = False
        self._on_rested()
