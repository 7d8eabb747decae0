"""Checks the input, then runs Redis and the three services until the run stops."""

import socket
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

from repertory.config.draft import Draft
from repertory.errors import InputError
from repertory.folder import RunFolder
from repertory.local.control import Verdict
from repertory.local.processes import Child, Group, Service
from repertory.local.redis_server import RedisServer, find_server
from repertory.local.supervisor import Observer, Supervisor
from repertory.machine import usable_cores, usable_memory
from repertory.rpc import Client

_EARLY_ACTORS = 4
_ACTOR_EXIT_SECONDS = 3.0
_REDIS_EXIT_SECONDS = 60.0


@dataclass(frozen=True)
class Resources:
    """What a run is given on this machine. None of it changes what is learned."""

    actors: int | None = None
    device: str = "auto"
    redis: str | None = None

    def __post_init__(self) -> None:
        if self.actors is not None and self.actors < 1:
            raise InputError(f"--actors is {self.actors}, and a run needs at least 1.")


def check(draft: Draft) -> Verdict:
    """The user's code runs in a child process, so a hang or a crash in it can be reported."""
    draft.config()
    with closing(Group()) as group, closing(Service(group, "learner", "check")) as checker:
        return _ask(checker, draft, "cpu", resumed=None, spare_copy=True)


class Launch:
    """One stretch of a run. A new run without a name gets its `folder` after the check."""

    def __init__(self, draft: Draft, folder: RunFolder | None, resources: Resources) -> None:
        self.folder = folder
        self.has_started = False
        self._draft = draft
        self._resources = resources
        self._cleanup = ExitStack()
        self._actors: list[Service] = []

    def run(self, observer: Observer) -> RunFolder:
        """On KeyboardInterrupt, or any other exception, the run is saved before it is raised."""
        self._observer = observer
        draft, resources = self._draft, self._resources
        single = draft.config().env.single_instance
        resumed = self.folder if self.folder and self.folder.exists() else None
        with self._cleanup as cleanup:
            lock = cleanup.enter_context(resumed.lock("launcher")) if resumed else None
            if resumed:
                resumed.lock("learner").close()
            program, redis_name = _choose_redis(resources.redis)

            # Importing torch takes seconds, so the processes do that during the check.
            self._group = cleanup.enter_context(closing(Group()))
            cores = usable_cores()
            wanted = 1 if single else resources.actors or max(cores - 1, 1)
            learner = self._service("learner", "learner")
            for _ in range(min(wanted, _EARLY_ACTORS)):
                self._add_actor()
            replay = self._service("replay", "replay")
            verdict = _ask(learner, draft, resources.device, resumed, spare_copy=False)
            if program:
                _check_memory(verdict)

            folder = resumed or self._create_folder()
            lock = lock or cleanup.enter_context(folder.lock("launcher"))
            folder.settle(verdict.config, verdict.spaces)
            folder.clear_summary()
            self.has_started = True
            if not resources.actors:
                wanted = min(wanted, verdict.slots)
            while len(self._actors) < wanted:
                self._add_actor()
            while len(self._actors) > wanted:
                self._actors.pop().process.kill()
            self._introduce(folder, verdict, redis_name)

            redis = None
            if program:
                redis = RedisServer(self._group, program, folder, verdict.is_persistent, lock)
            try:
                self._train(folder, learner, replay, redis, may_grow=min(cores, verdict.slots))
            except BaseException as error:
                self._stop(folder, learner, replay, redis, error)
                raise
            self._stop(folder, learner, replay, redis, None)
        return folder

    def _train(
        self,
        folder: RunFolder,
        learner: Service,
        replay: Service,
        redis: RedisServer | None,
        may_grow: int,
    ) -> None:
        resources, address = self._resources, _free_address()
        if redis:
            redis.wait_until_listening()
        url = redis.url if redis else str(resources.redis)
        replay.start(["--redis", url, "--listen", address], folder.logs)
        connect = ["--replay", address]
        run = ["--resume", f"--out={folder.path.resolve()}", "--device", resources.device]
        learner.start([*run, *connect], folder.logs)
        for actor in self._actors:
            actor.start(connect, folder.logs)

        def spare_actor() -> Child:
            actor = self._add_actor()
            actor.start(connect, folder.logs)
            return actor

        others: list[Child] = [*([redis] if redis else []), replay, *self._actors]
        spare = spare_actor if not resources.actors and len(self._actors) < may_grow else None
        with closing(Client(address)) as client:
            Supervisor(client, learner, others, self._observer, spare).watch()

    def _stop(
        self,
        folder: RunFolder,
        learner: Service,
        replay: Service,
        redis: RedisServer | None,
        error: BaseException | None,
    ) -> None:
        """In the order that loses nothing. A second Ctrl-C cuts it short."""
        try:
            learner.terminate()
            learner.process.wait()
            for actor in self._actors:
                actor.terminate()
            deadline = time.monotonic() + _ACTOR_EXIT_SECONDS
            for actor in self._actors:
                actor.wait(max(deadline - time.monotonic(), 0))
            replay.process.kill()  # It holds nothing of its own.
            if redis:
                redis.terminate()
                redis.wait(_REDIS_EXIT_SECONDS)
        finally:
            _complete_summary(folder, error)

    def _service(self, role: str, name: str) -> Service:
        return self._cleanup.enter_context(closing(Service(self._group, role, name)))

    def _add_actor(self) -> Service:
        self._actors.append(self._service("actor", f"actor-{len(self._actors) + 1}"))
        return self._actors[-1]

    def _create_folder(self) -> RunFolder:
        config = self._draft.config()
        self.folder = self.folder or RunFolder.unnamed(config.env.id, config.algo.name)
        self.folder.create()
        return self.folder

    def _introduce(self, folder: RunFolder, verdict: Verdict, redis_name: str) -> None:
        config, count, say = self._draft.config(), len(self._actors), self._observer.on_notice
        say(f"Training {config.env.id.rpartition(':')[2]} with {config.algo.name} in {folder.path}")
        say(f"{count} actor{'s' * (count > 1)}, a learner on {verdict.device}, and {redis_name}")
        if count > verdict.slots:
            self._observer.on_warning(
                f"Only {verdict.slots} actors can collect. To use more, raise collect.slots."
            )
        if verdict.faults:
            self._observer.on_warning(f"{verdict.faults[-1].rstrip('.')}. The copy was rebuilt.")


def _ask(
    checker: Service, draft: Draft, device: str, resumed: RunFolder | None, spare_copy: bool
) -> Verdict:
    question = {
        "values": draft.config().model_dump(mode="json", exclude_unset=True),
        "origins": draft.origins,
        "device": device,
        "resumed": str(resumed.path) if resumed else None,
        "spare_copy": spare_copy,
    }
    return Verdict(**checker.ask(question))


def _choose_redis(url: str | None) -> tuple[str | None, str]:
    """The server to start, if any, and how to describe the choice."""
    if url is None:
        return find_server()
    from repertory.redis_client import connect  # Takes 0.2 s, which most runs can do without.

    connect(url).close()
    return None, "the Redis given"


def _check_memory(verdict: Verdict) -> None:
    if verdict.table_bytes > (memory := usable_memory()):
        raise InputError(
            f"The replay table needs {verdict.table_bytes:,} bytes when full, and this machine "
            f"allows {memory:,}. Lower replay.rows or replay.bytes."
        )


def _free_address() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def _complete_summary(folder: RunFolder, error: BaseException | None) -> None:
    """The learner writes the summary, but may have died first, and may not know why it stopped."""
    summary: dict[str, Any] | None = folder.summary
    if summary is None:
        from repertory.checkpoint import saved_counters  # Takes 0.2 s, and is rarely needed.

        summary = {"status": "interrupted", **saved_counters(folder)}
    if isinstance(error, Exception) and summary["status"] == "interrupted":
        summary |= {"status": "failed", "error": str(error)}
    folder.write_summary(summary)
