"""Checks the input, then runs Redis and the three services until the run stops."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from repertory.config.draft import Draft
from repertory.deploy.local.buffer import bring_buffer, redis_for
from repertory.deploy.local.exposure import LOOPBACK, SimulatorPort, interface_of, warning_for
from repertory.deploy.local.fleet import Fleet
from repertory.deploy.local.processes import ProcessGroup, Service
from repertory.deploy.local.redis_server import RedisServer, find_server
from repertory.deploy.local.scrape import Scrape
from repertory.deploy.local.supervisor import Observer, Supervisor
from repertory.errors import InputError, RepertoryError, users_traceback
from repertory.runs.folder import RunFolder
from repertory.service.control import CheckResult
from repertory.system.machine import usable_cores, usable_memory
from repertory.system.open_files import require_files_for
from repertory.system.room import Room
from repertory.system.text import short_name
from repertory.system.watchdog import UNTIMED_SECONDS
from repertory.transport.rpc import DEFAULT_METRICS

# Each takes memory, and often the learner is the limit. The supervisor adds more if they help.
_FIRST_ACTORS = 4
_LONG_CHECK_SECONDS = 30.0


@dataclass(frozen=True)
class Resources:
    """What a run is given on this machine. None of it changes what is learned."""

    actors: int | None = None
    device: str = "auto"
    redis: str | None = None
    metrics: str = DEFAULT_METRICS
    listen: str | None = None
    insecure: bool = False
    host: str | None = None
    """This machine's name, if actors on others may join."""
    threads: int | None = None
    pause_at: int | None = None
    """The step at which this stretch ends, whatever the run's budget."""
    is_fast: bool = False
    """Whether the environment has been timed before, and needs no workers."""
    earlier_copies: int | None = None
    """The number of copies that was chosen then, or 0 for the usual one."""

    def __post_init__(self) -> None:
        if self.actors is not None and self.actors < 1:
            raise InputError(f"--actors is {self.actors}, and a run needs at least 1.")

    @property
    def learner_flags(self) -> list[str]:
        given = {"device": self.device, "threads": self.threads, "pause-at": self.pause_at}
        return [f"--{name}={value}" for name, value in given.items() if value is not None]


def check(draft: Draft, is_timed: bool = False, room: Room | None = None) -> CheckResult:
    """Checks a draft in a child process, so that a hang or a crash in user code can be reported.

    The number of copies is chosen for the `room`. Without one, it is the usual number.
    """
    with checking(room) as ask:
        return ask(draft, device="auto" if is_timed else "cpu", is_timed=is_timed)


def chosen_copies(checked: CheckResult) -> int:
    """Returns the number of copies if the check has chosen it by its measurements, and else 0."""
    is_measured = checked.origins.get("collect.streams", "").startswith("auto:")
    return checked.config["collect"]["streams"] if is_measured else 0


@contextmanager
def explaining_delay(draft: Draft, tell: Callable[[str], None]) -> Iterator[None]:
    """Around a check. If that takes long, says how long it could take."""
    text = (
        f"The check is still running. An environment's first calls count as hung only after "
        f"{UNTIMED_SECONDS / 60:g} minutes, unless you set env.timeout."
    )
    timer = threading.Timer(_LONG_CHECK_SECONDS, tell, [text])
    if "timeout" not in draft.config.env.model_fields_set:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


@contextmanager
def checking(room: Room | None = None) -> Iterator[Callable[..., CheckResult]]:
    """Checks several drafts in one process, which is replaced only after one has been refused."""
    with closing(ProcessGroup()) as group, ExitStack() as checkers:
        idle: list[Service] = []

        def ask(draft: Draft, **keys: Any) -> CheckResult:
            if not idle:
                idle.append(checkers.enter_context(closing(Service(group, "learner", "check"))))
            checker = idle.pop()
            answer = checker.ask(_question(draft, "cpu", None, room, spare_copy=True) | keys)
            idle.append(checker)
            return CheckResult(**answer)

        yield ask


class Launch:
    """One stretch of a run. A new run without a name gets its `folder` after the check."""

    def __init__(self, draft: Draft, folder: RunFolder | None, resources: Resources) -> None:
        self.folder = folder
        self.has_started = False
        self._draft = draft
        self._config = draft.config
        self._resources = resources
        self.is_outside = self._config.env.spaces is not None

    def run(self, observer: Observer, stop: threading.Event) -> None:
        """Trains until the run stops. On Ctrl-C or any other exception, it is saved first."""
        resources, cores = self._resources, usable_cores()
        resumed = self.folder if self.folder and _is_settled(self.folder) else None
        port = self._port()
        host = resources.host or LOOPBACK
        interface = interface_of(host)
        chosen = 1 if self._config.env.single_instance or port else resources.actors
        shards = self._config.replay.shards
        with ExitStack() as cleanup:
            lock = cleanup.enter_context(resumed.lock("launcher")) if resumed else None
            if resumed:
                resumed.lock("learner").close()
            given_redis = redis_for(resumed, resources.redis)
            program, redis_name = _choose_redis(given_redis)
            first_actors = min(chosen or max(cores - 1, 1), _FIRST_ACTORS)
            room = Room.here()
            fleet = Fleet(first_actors, shards, bool(program), port, host, interface)
            cleanup.callback(fleet.close)
            scrape = cleanup.enter_context(closing(Scrape(resources.metrics)))
            question = _question(self._draft, resources.device, resumed, room, spare_copy=False)
            question |= {"is_fast": resources.is_fast, "earlier_copies": resources.earlier_copies}
            with explaining_delay(self._draft, observer.on_notice):
                checked = CheckResult(**fleet.learner.ask(question))
            if not resources.host:  # Or other machines' actors may take most of the copies.
                _check_open_files(checked, chosen or first_actors)
            if program:
                _check_memory(checked)

            folder = resumed or self._create_folder(checked)
            lock = lock or cleanup.enter_context(folder.lock("launcher"))
            folder.settle(checked.config, checked.spaces, self._draft, checked.warnings)
            folder.clear_summary()
            self.has_started = True
            with _saving(fleet, folder):
                wanted = cores if checked.evolves else len(fleet.actors)
                fleet.resize(chosen or min(wanted, checked.slots))
                self._introduce(observer, checked, len(fleet.actors), redis_name)
                if unreachable := warning_for(resources.host, interface):
                    observer.on_warning(unreachable)
                if program:
                    fleet.redis = RedisServer(
                        fleet.group, program, folder, checked.is_persistent, lock
                    )
                    fleet.redis.wait_until_listening()
                url = fleet.redis.url if fleet.redis else str(given_redis)
                news = checked.is_persistent and bring_buffer(folder, url, bool(program), lock)
                if news:
                    observer.on_notice(news)
                fleet.start(folder, resources.learner_flags, url, self._config.lockstep)
                name = folder.path.resolve().name
                scrape.start(name, lambda: [client.status() for client in fleet.clients])
                observer.on_notice(f"Metrics are at http://{scrape.address}/metrics")
                if port:
                    observer.on_notice(f"Simulators connect to {port.address}")
                # Lockstep never moves a slot to an actor that comes late.
                is_fixed = chosen or self._config.lockstep
                most = len(fleet.actors) if is_fixed else min(cores, checked.slots)
                Supervisor(fleet, observer, most).watch(stop)

    def _port(self) -> SimulatorPort | None:
        resources = self._resources
        if not self.is_outside:
            if resources.listen:
                raise InputError("--listen is for a config with env.spaces. Remove it.")
            return None
        if max(resources.actors or 1, self._config.replay.shards) > 1:
            raise InputError(
                "With env.spaces, one actor serves all simulators, on one shard. For more, start "
                "the services by hand, each actor with its own --listen."
            )
        return SimulatorPort.checked(resources.listen, resources.insecure)

    def _create_folder(self, checked: CheckResult) -> RunFolder:
        self.folder = self.folder or RunFolder.unnamed(self._config.env.id, self._algo(checked))
        if not self.folder.exists():
            self.folder.create()
        return self.folder

    def _algo(self, checked: CheckResult) -> str:
        return str(checked.config.get("algo", {}).get("name", self._config.algo.name))

    def _introduce(self, observer: Observer, checked: CheckResult, actors: int, redis: str) -> None:
        assert self.folder is not None
        env, algo = short_name(self._config.env.id), short_name(self._algo(checked))
        for note in checked.notes:
            observer.on_notice(note)
        observer.on_notice(f"Training {env} with {algo} in {self.folder.location}")
        noun = "actors" if actors > 1 else "actor"
        observer.on_notice(f"{actors} {noun}, a learner on {checked.device}, and {redis}")
        if actors > checked.slots:
            cure = "lower collect.streams" if checked.evolves else "raise collect.slots"
            observer.on_warning(f"Only {checked.slots} actors can collect. To use more, {cure}.")
        for warning in checked.warnings:
            observer.on_warning(warning)
        if checked.faults:
            observer.on_warning(f"{checked.faults[-1].rstrip('.')}. The copy was rebuilt.")


def _is_settled(folder: RunFolder) -> bool:
    return folder.exists() and folder.config.exists()


def _question(
    draft: Draft, device: str, resumed: RunFolder | None, room: Room | None, spare_copy: bool
) -> dict[str, Any]:
    return {
        "values": draft.config.model_dump(mode="json", exclude_unset=True),
        "origins": draft.origins,
        "device": device,
        "resumed": str(resumed.path.absolute()) if resumed else None,
        "spare_copy": spare_copy,
        "room": vars(room) if room else None,
        "earlier_copies": None,
        **dict.fromkeys(["is_timed", "is_fast", "wants_fixed"], False),
    }


def _choose_redis(url: str | None) -> tuple[str | None, str]:
    """Returns the server to start, if any, and how to describe the choice."""
    if url is None:
        return find_server()
    # The import takes 0.2 s, which most runs spare.
    from repertory.transport.redis_client import connect, require_primary

    with connect(url) as client:
        require_primary(client)
    return None, "the Redis given"


def _check_open_files(checked: CheckResult, actors: int) -> None:
    collect = checked.config.get("collect", {})
    if collect.get("workers") is True and checked.table_bytes:
        require_files_for(math.ceil(collect["streams"] / actors))


def _check_memory(checked: CheckResult) -> None:
    if checked.table_bytes > (memory := usable_memory()):
        raise InputError(
            f"The replay table needs {checked.table_bytes:,} bytes when full, and this machine "
            f"allows {memory:,}. Lower replay.rows or replay.bytes."
        )


@contextmanager
def _saving(fleet: Fleet, folder: RunFolder) -> Iterator[None]:
    """Stops the fleet in good order, however the block ends, and sees to the summary.

    The learner writes that, but may have died first, and may not know why it was stopped.
    """
    failure = {}
    try:
        yield
    except Exception as error:
        is_ours = isinstance(error, RepertoryError)
        failure = {"status": "failed", "error": str(error) if is_ours else users_traceback(error)}
        raise
    finally:
        try:
            fleet.stop()
        finally:
            if (summary := folder.summary) is None:
                from repertory.runs.checkpoint import saved_counters  # Slow, and rarely needed.

                summary = {"status": "interrupted", **saved_counters(folder)}
            if summary["status"] == "interrupted":
                summary |= failure
            with suppress(OSError):  # On a full disk, the error that says so must get through.
                folder.write_summary(summary)
        if not failure and (unsaved := fleet.learner.reported_error()):
            raise unsaved  # Even in place of a Ctrl-C, which would be taken for a good save.
