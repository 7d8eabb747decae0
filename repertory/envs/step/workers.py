"""Copies that each live in a worker process, so that none waits for another or can harm it."""

import json
import os
import socket
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from repertory.envs.make.factory import EnvFactory
from repertory.envs.make.indices import CopyIndex
from repertory.envs.outputs.infos import Infos
from repertory.envs.step import worker_process
from repertory.envs.step.copies import empty_rows
from repertory.envs.step.faults import Faults
from repertory.envs.step.worker_process import CLOSE_SECONDS, SHOW_STACK, kill_group, shared_row
from repertory.errors import BadValue, RepertoryError, RunError, error_for
from repertory.experience.rows import FINAL, FIRST, IDLE, Array
from repertory.spaces.agent import Spaces
from repertory.system.machine import thread_queued_seconds
from repertory.system.open_files import require_files_for
from repertory.system.poller import Poller
from repertory.system.seeds import replacement_seed
from repertory.system.watchdog import Heartbeat, cause_of_death

_WATCH_SECONDS = 0.25
_LAST_WORDS_SECONDS = 1.0
_RETRY_SECONDS = 5.0
_LONG_SECONDS = 1.0


class WorkerPool:
    """Starts the workers of one environment. They are only heard while `poller` is polled."""

    def __init__(
        self, factory: EnvFactory, spaces: Spaces, poller: Poller, heartbeat: Heartbeat
    ) -> None:
        self.factory, self.spaces, self.poller = factory, spaces.of_env, poller
        self.workers: set[Worker] = set()
        self._heartbeat = heartbeat
        self._watched_at = 0.0
        require_files_for(1)  # Before the fork server inherits the limit.
        self._requests, theirs = socket.socketpair()
        with theirs:
            env = factory.config.model_dump_json()
            self._server = worker_process.start_module(
                worker_process.__name__, theirs.fileno(), env=env, spaces=spaces.json
            )

    @property
    def pids(self) -> list[int]:
        """Those of the workers that have started."""
        return [worker.pid for worker in self.workers if worker.pid]

    @property
    def is_closing_workers(self) -> bool:
        return any(worker.is_closed for worker in self.workers)

    def fork(
        self, index: int, claims: list[CopyIndex], connection: socket.socket, memory: int
    ) -> None:
        """Starts a worker, which holds its copy's claim too, as it may outlive this process."""
        self._heartbeat.beats += 1  # Starting a thousand may take longer than env.timeout.
        claimed = claims[0].index if claims else index
        request = worker_process.REQUEST.pack(index, claimed, self.factory.next_seed(index))
        descriptors = [connection.fileno(), memory, *(claim.holder.fileno() for claim in claims)]
        with suppress(ConnectionError):  # `watch` says so.
            socket.send_fds(self._requests, [request], descriptors)

    def watch(self) -> None:
        """Ends the workers that hang, and starts those that are due. Call it often."""
        self._heartbeat.beats += 1
        now = time.monotonic()
        if now - self._watched_at > _WATCH_SECONDS:
            self._watched_at = now
            self.poller.poll(0)  # An answer that has come is not late.
            if (exit_code := self._server.poll()) is not None:
                for worker in self.workers:
                    worker.kill()
                cause = cause_of_death(exit_code, "", False)
                raise ForkServerLost(f"The workers' fork server {cause}.")
            for worker in list(self.workers):
                worker.watch(now)

    def close(self) -> None:
        """Returns when every copy has been closed, or has had its time."""
        for worker in list(self.workers):
            worker.close()
            worker.forget()
            worker.claims.clear()
        self._requests.close()
        while self._server.poll() is None:
            self._heartbeat.beats += 1
            time.sleep(0.01)


class ForkServerLost(RunError):
    """The process that starts workers has died. A new pool can take over."""


class Worker:
    """One copy. If its process dies or hangs, another takes its place and starts an episode."""

    def __init__(self, pool: WorkerPool, index: int, owner: "WorkerCopies") -> None:
        self.is_answered = self.is_closed = self.is_abandoned = False
        self.error: RepertoryError | None = None
        """Why it has been given up for now. It is tried again a little later."""
        self._pool, self._index, self._owner = pool, index, owner
        self._faults, self._infos = owner.faults, owner.infos
        self._copy = index - owner.faults.first_index
        self._rng = np.random.default_rng()
        self._age, self._asked_at, self._has_hung = 0, 0.0, False
        self._queued, self._queued_since = 0.0, 0.0
        """How long it had waited for a core in all, early in the request of that moment."""
        self._refusal: RepertoryError | None = None
        self._retry_at: float | None = None
        self.pid = 0
        self.claims = pool.factory.claim(index, 1)
        pool.workers.add(self)
        self._spawn()

    @property
    def is_free(self) -> bool:
        return not (self._unanswered or self.is_answered or self._retry_at)

    def reset(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._ask(b"%d\n" % seed)

    def step(self, action: Array) -> None:
        self.row["action"][0] = action
        if self.is_abandoned:
            self._replace_episode()
        else:
            self._ask(b"\n")

    def take(self) -> int:
        """Takes the worker's answer, and returns the flags of its row."""
        self.is_answered, flags = False, int(self.row["flags"][0])
        self._age = 0 if flags & FIRST else self._age + 1
        if flags & FINAL:
            self._faults.streaks.pop(self._copy, None)
        return flags

    def close(self) -> None:
        if self._retry_at:
            self._leave()
        elif not self.is_closed:
            if self._unanswered and time.monotonic() - self._asked_at > CLOSE_SECONDS:
                self.kill()
            self._asked_at = time.monotonic()
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_WR)
        self.is_closed = True

    def forget(self) -> None:
        if self._socket.fileno() >= 0:
            self._pool.poller.remove(self._socket)
            self._socket.close()

    def kill(self) -> None:
        if self.pid:
            kill_group(self.pid)

    def watch(self, now: float) -> None:
        if self._retry_at:
            if now > self._retry_at:
                self._restart()
        elif self.pid and (self._unanswered or self.is_closed):
            overdue = self._seconds_at_work(now) - self._pool.factory.config.timeout
            if overdue > 0 and not self._has_hung:
                self._has_hung = True
                self._asked_at = now - self._pool.factory.config.timeout
                with suppress(OSError):
                    os.kill(self.pid, SHOW_STACK)
            elif overdue > _LAST_WORDS_SECONDS:
                self.kill()

    def _seconds_at_work(self, now: float) -> float:
        """Since it was last asked, less its waits for a core. Hundreds may start at once."""
        seconds = now - self._asked_at
        if self._has_hung or seconds < _LONG_SECONDS:
            return seconds
        if self._queued_since != self._asked_at:
            self._queued_since, self._queued = self._asked_at, thread_queued_seconds(self.pid)
        elif seconds > self._pool.factory.config.timeout:
            seconds -= thread_queued_seconds(self.pid) - self._queued
        return seconds

    def _leave(self) -> None:
        self._pool.workers.discard(self)
        self.claims.clear()

    def _spawn(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs, tempfile.TemporaryFile() as memory:
            self.row = shared_row(self._pool.spaces, memory.fileno())
            self._pool.fork(self._index, self.claims, theirs, memory.fileno())
        self._pool.poller.add(self._socket, self._read)
        self.pid = self._unanswered = 0
        self._assigned = ""
        self._asked_at = time.monotonic()
        self._unread, self._output = b"", ""
        self._has_hung, self._refusal = False, None

    def _restart(self) -> None:
        self._retry_at = None
        self._spawn()
        self._replace_episode()

    def _replace_episode(self) -> None:
        self._ask(b"%d\n" % replacement_seed(self._rng))

    def _ask(self, request: bytes) -> None:
        if self._assigned != self._owner.attributes:
            self._assigned = self._owner.attributes
            request = f"{json.dumps(json.loads(self._assigned))}\n".encode() + request
        self._unanswered += 1
        self.is_abandoned = False
        self.is_answered, self._asked_at = False, time.monotonic()
        with suppress(OSError):  # Its death is on its way to `_read`.
            self._socket.sendall(request)

    def _read(self) -> None:
        try:
            received = self._socket.recv(2**16)
        except ConnectionError:
            received = b""
        if not received:  # Only if the fork server has gone too.
            self.forget()
            return
        self._owner.has_news = True
        *lines, self._unread = (self._unread + received).split(b"\n")
        for line in lines:
            if line.startswith(b'{"') and line.endswith(b"}"):
                self._hear(json.loads(line))
            elif line or self._output:
                self._output += line.decode(errors="replace") + "\n"
            else:
                self._hear({"faults": [], "totals": {}, "final": {}})

    def _hear(self, news: dict[str, Any]) -> None:
        if "totals" in news:
            self._faults.lines += news["faults"]
            self._infos.merge(news["totals"], news["final"], self._copy)
            if figures := news.get("figures"):
                self._infos.episodes.latest[self._copy] = figures
            if ended := news.get("ended"):
                self._infos.episodes.merge(ended.items())
            if "taken" in news:
                self._infos.actions_taken.by_copy[self._copy] = np.array(news["taken"])
            self._unanswered -= 1
            self.is_answered = not self._unanswered
        elif "pid" in news:
            self.pid, self._asked_at = news["pid"], time.monotonic()
        elif "error" in news:
            self._refusal = error_for(news["exit_status"], news["error"])
        else:
            self._on_exit(news["exit_code"])

    def _on_exit(self, exit_code: int) -> None:
        self.forget()
        self.is_answered, self.pid = False, 0
        if self.is_closed:
            self._leave()
            return
        try:
            if self._refusal:
                raise self._refusal
            cause = cause_of_death(exit_code, self._output, self._has_hung)
            self._faults.note(self._copy, self._age + 1, BadValue(f"its worker {cause}."))
        except RepertoryError as error:
            self.error, self._retry_at = error, time.monotonic() + _RETRY_SECONDS
        else:
            self._restart()
        self._age = 0


class WorkerCopies:
    """Copies in workers. `reset` and `step` only ask, and `receive` takes in the answers."""

    fixed_size: int | None = None

    def __init__(
        self,
        pool: WorkerPool,
        first_index: int,
        count: int,
        waits: bool = False,
        in_step: bool = False,
    ) -> None:
        """With `waits`, `receive` blocks. With `in_step`, it takes all the answers at once."""
        self.spaces = pool.spaces
        self.faults = Faults(pool.factory, first_index)
        self.observations = empty_rows(pool.spaces, count)
        self.infos = Infos(pool.spaces, {}, count)
        self.reward, self.flags = np.zeros(count, np.float32), np.zeros(count, np.uint8)
        self._pool, self._waits, self._in_step = pool, waits, in_step
        self._needs_all = self.has_news = True
        self.attributes = ""
        require_files_for(len(pool.workers) + count)
        indices = range(first_index, first_index + count)
        self._workers = [Worker(pool, index, self) for index in indices]

    def __len__(self) -> int:
        return len(self._workers)

    def adopt(self, spaces: Spaces) -> None:
        """Does nothing, since each worker adopts the pool's spaces."""

    def assign(self, attributes: str) -> None:
        self.attributes = attributes

    def reset(self, seeds: Sequence[int]) -> None:
        self._needs_all = True
        for worker, seed in zip(self._workers, seeds, strict=True):
            worker.reset(seed)

    def step(self, actions: Array, wanted: Array | None = None) -> None:
        self._needs_all = self._in_step
        for copy, worker in enumerate(self._workers):
            if worker.is_free and (wanted is None or wanted[copy]):
                worker.step(actions[copy])

    def abandon(self, copy: int) -> None:
        self._workers[copy].is_abandoned = True

    def receive(self) -> bool:
        while not self._is_ready():
            if not self._waits:
                self.has_news = False
                return False
            self._pool.poller.poll(_WATCH_SECONDS)
            self._pool.watch()
        for copy, worker in enumerate(self._workers):
            if worker.is_answered:
                for name, array in self.observations.items():
                    array[copy] = worker.row[name][0]
                self.reward[copy], self.flags[copy] = worker.row["reward"][0], worker.take()
            else:
                self.flags[copy] |= IDLE
        self.has_news = self._waits
        return True

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    def _is_ready(self) -> bool:
        has_answer = False
        for worker in self._workers:
            if error := worker.error:
                worker.error = None
                raise error
            if worker.is_answered:
                has_answer = True
            elif self._needs_all and not worker.is_free:
                return False
        return has_answer
