"""Writes a device's steps to its spool, in a thread, since a disk can stall as a network can."""

import logging
import queue
import threading
from collections.abc import Callable

from repertory.client.spool import Session
from repertory.v1 import acting_pb2 as pb

log = logging.getLogger(__name__)

_WAIT_SECONDS = 0.01
_MOST_WAITING_BYTES = 2**27
_FILE_BYTES = 2**20
_LEAST_FILES = 16


class Spooler:
    def __init__(self, session: Session, most_bytes: int, used_bytes: Callable[[], int]) -> None:
        """`used_bytes` counts the whole spool, with what earlier sessions have left."""
        self.dropped_steps = 0
        self._session, self._most_bytes, self._used_bytes = session, most_bytes, used_bytes
        self._has_gap = False
        self._waiting: queue.SimpleQueue[pb.DeviceStep | None] = queue.SimpleQueue()
        """A step that had no room here stands as an empty one."""
        self._given_bytes = self._handled_bytes = 0
        self._stalled_at = -1
        """The handled bytes when a wait last ran out."""
        self._progress = threading.Condition()
        self._thread = threading.Thread(target=self._write_all, daemon=True)
        self._thread.start()

    @property
    def is_crowded(self) -> bool:
        return self._used_bytes() > 0.75 * self._most_bytes

    @property
    def _waiting_bytes(self) -> int:
        return self._given_bytes - self._handled_bytes

    def put(self, kept: pb.DeviceStep) -> None:
        """Waits a moment for the write, after which the step outlives this process.

        While the disk is stalled, steps wait in memory instead. Once it moves again, the calls wait
        too, or a fast loop could stay ahead of it for good.
        """
        with self._progress:
            if self._waiting_bytes > _MOST_WAITING_BYTES:
                kept = pb.DeviceStep()
            self._given_bytes += kept.ByteSize()
            self._waiting.put(kept)
            if self._handled_bytes == self._stalled_at:
                return
            if not self._progress.wait_for(lambda: not self._waiting_bytes, _WAIT_SECONDS):
                self._stalled_at = self._handled_bytes

    def close(self) -> None:
        """Returns when every step has been written."""
        self._waiting.put(None)
        self._thread.join()

    def _write_all(self) -> None:
        while (kept := self._waiting.get()) is not None:
            size = kept.ByteSize()
            self._write(kept)
            with self._progress:
                self._handled_bytes += size
                self._progress.notify()

    def _write(self, kept: pb.DeviceStep) -> None:
        step, had_gap = kept.step, self._has_gap
        has_outcome = not step.first
        if not kept.HasField("step"):
            problem = "is on too slow a disk"
        elif had_gap and (step.terminated or step.truncated):
            problem = "has lost the episode that ends here"
        else:
            if had_gap and has_outcome:  # The action that led here is lost.
                step.first = step.resumed = True
                step.ClearField("reward")
                step.ClearField("action_taken")
            problem = self._append(kept.SerializeToString())
        self._has_gap = bool(problem)
        self.dropped_steps += has_outcome and (had_gap or self._has_gap)
        if problem and not had_gap:
            log.warning(
                "The spool in %s %s. Steps are dropped until it has room. Give Simulator more "
                "`spool_bytes`, or another `spool`.",
                self._session.folder.parent,
                problem,
            )

    def _append(self, data: bytes) -> str:
        """Returns what kept it from the spool, if anything did."""
        file_bytes = min(_FILE_BYTES, self._most_bytes // _LEAST_FILES)
        # Or each small step that still fits would end the gap, and the next begin another.
        spare = file_bytes if self._has_gap else 0
        if self._used_bytes() + len(data) + spare > self._most_bytes:
            return f"is full, at {self._most_bytes:,} bytes"
        try:
            self._session.append(data, file_bytes)
        except OSError as error:
            return f"cannot be written: {error.strerror}"
        return ""
