"""Watches a local run: reports its progress, and starts again whatever dies or freezes."""

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from repertory.deploy.demand import wanted_actors
from repertory.deploy.local.fleet import Fleet
from repertory.deploy.local.processes import Child
from repertory.errors import EXIT_INTERRUPTED, RunError
from repertory.runs.results import Progress, progress_in
from repertory.transport.rpc import joint_status
from repertory.v1.replay_pb2 import GetStatusResponse

_POLL_SECONDS = 0.25
_MAX_FRUITLESS_DEATHS = 3
_FROZEN_SECONDS = 5.0
_REPEAT_SECONDS = 30.0
# A run that wants more actors for this long gets them, if there are cores.
_GROW_SECONDS = 3.0
# New actors take this long to start and to show in the learner's recent pace.
_SETTLE_SECONDS = 12.0


@dataclass(frozen=True)
class Observer:
    on_progress: Callable[[Progress], None]
    on_notice: Callable[[str], None]
    on_warning: Callable[[str], None]


class Supervisor:
    def __init__(self, fleet: Fleet, observer: Observer, most_actors: int) -> None:
        self._fleet = fleet
        self._learner = fleet.learner
        self._observer = observer
        self._most_actors = most_actors
        self._sufficed_at = time.monotonic()
        self._deaths: dict[str, int] = {}
        self._stopped_at: dict[str, float] = {}
        self._env_steps = 0
        self._faults = self._stage = 0
        self._warnings: set[str] = set()
        self._quiet_until = {"stall": time.monotonic() + _REPEAT_SECONDS / 2, "fault": 0.0}

    def watch(self, stop: threading.Event) -> None:
        """Returns when the learner has finished or saved, or on `stop`."""
        while not stop.is_set():
            self._learner.wait(_POLL_SECONDS)
            if moved := self._fleet.follow_folder():
                self._observer.on_notice(f"The run's folder has moved, and is saved in {moved}")
            frozen = self._kill_frozen()
            dead = self._fleet.dead_children
            status = self._status()
            self._observe(status)
            if self._learner.process.returncode in (0, EXIT_INTERRUPTED):
                self._pass_on((self._fleet.folder.summary or {}).get("warnings", ()))
                return
            for child in dead:
                # Actors leave by themselves when the run is over.
                if child is self._learner or not status.outcome:
                    self._revive(child, child in frozen)

    def _kill_frozen(self) -> list[Child]:
        now, stopped = time.monotonic(), [c for c in self._fleet.children if c.is_stopped]
        self._stopped_at = {c.name: self._stopped_at.get(c.name, now) for c in stopped}
        frozen = [c for c in stopped if now - self._stopped_at[c.name] > _FROZEN_SECONDS]
        for child in frozen:
            child.process.kill()
            child.process.wait()
        return frozen

    def _status(self) -> GetStatusResponse:
        try:
            return joint_status(self._fleet.clients, timeout=0.5)
        except RunError:
            return GetStatusResponse(
                stall="The learner and the actors wait for the replay service."
            )

    def _observe(self, status: GetStatusResponse) -> None:
        if status.HasField("progress"):
            if status.progress.env_steps > self._env_steps:
                self._env_steps = status.progress.env_steps
                self._deaths.clear()
            self._pass_on(status.progress.warnings)
            if status.progress.stage > max(self._stage, 1):
                self._stage = status.progress.stage
                self._observer.on_notice(f"The curriculum is at stage {self._stage}.")
            self._observer.on_progress(progress_in(status))
        if status.faults != self._faults and status.faults:
            so_far = f"{status.faults:,} so far"
            text = f"{status.last_fault.rstrip('.')}. The copy was rebuilt ({so_far})."
            if self._now_and_then("fault", text, force=bool(status.outcome)):
                self._faults = status.faults
        if status.stall:
            self._now_and_then("stall", status.stall)
        self._grow(status)

    def _pass_on(self, warnings: Iterable[str]) -> None:
        for text in warnings:
            if text not in self._warnings:
                self._warnings.add(text)
                self._observer.on_warning(text)

    def _now_and_then(self, topic: str, text: str, force: bool = False) -> bool:
        due = force or time.monotonic() >= self._quiet_until[topic]
        if due:
            self._quiet_until[topic] = time.monotonic() + _REPEAT_SECONDS
            self._observer.on_warning(text)
        return due

    def _grow(self, status: GetStatusResponse) -> None:
        now = time.monotonic()
        total = min(wanted_actors(status, in_containers=False), self._most_actors)
        if total <= len(self._fleet.actors):
            self._sufficed_at = max(self._sufficed_at, now)
        elif now - self._sufficed_at > _GROW_SECONDS:
            self._fleet.grow(total)
            self._sufficed_at = now + _SETTLE_SECONDS
            self._observer.on_notice(
                f"The learner waits for experience, so it gets {total} actors."
            )

    def _revive(self, child: Child, was_frozen: bool) -> None:
        if error := child.reported_error():
            raise error
        deaths = self._deaths[child.name] = self._deaths.get(child.name, 0) + 1
        frozen = f"was frozen for {_FROZEN_SECONDS:g} s"
        death = f"{child.name} {frozen if was_frozen else child.cause_of_death()}"
        if deaths == _MAX_FRUITLESS_DEATHS:
            raise RunError(
                f"{death}, and has died {deaths} times with no progress. See {child.log}."
            )
        self._observer.on_warning(f"{death}, and was replaced.")
        child.restart()
