"""The processes of a local run: in what order they start, and in what order they stop."""

import time
from contextlib import suppress
from pathlib import Path

from repertory.deploy.local.exposure import SimulatorPort
from repertory.deploy.local.processes import Child, ProcessGroup, Service
from repertory.deploy.local.redis_server import RedisServer
from repertory.errors import RunError
from repertory.runs.folder import RunFolder
from repertory.transport import tokens
from repertory.transport.addresses import split_address
from repertory.transport.client_auth import ClientAuth, token_in
from repertory.transport.rpc import Client, free_address

_ACTOR_EXIT_SECONDS = 3.0
_OUTSIDE_EXIT_SECONDS = 25.0
"""An actor may wait for a device whose link has stalled, to tell it of the end."""
_GATHER_SECONDS = 60.0
_REDIS_EXIT_SECONDS = 60.0


class Fleet:
    """The services begin to import at once, which takes seconds, and to work on `start`."""

    def __init__(
        self,
        actors: int,
        shards: int,
        has_own_redis: bool,
        port: SimulatorPort | None,
        host: str,
        interface: str,
    ) -> None:
        """Clients call the replay services by `host`, and they listen on its `interface`."""
        self._port, self._host, self._interface = port, host, interface
        self._tokens = tokens.new_tokens()
        self._tokens["client"] = token_in("REPERTORY_CLIENT_TOKEN") or self._tokens["client"]
        self._token = self._tokens["learner"]
        self.group = ProcessGroup(["REPERTORY_REDIS_PASSWORD"] if has_own_redis else [])
        self.learner = Service(self.group, "learner", "learner", {"REPERTORY_TOKEN": self._token})
        self.actors: list[Service] = []
        self.resize(actors)
        names = ["replay", *(f"replay-{shard}" for shard in range(1, shards))]
        known = {f"REPERTORY_{role.upper()}_TOKEN": token for role, token in self._tokens.items()}
        self.replays = [Service(self.group, "replay", name, known) for name in names]
        self.redis: RedisServer | None = None
        self.clients: list[Client] = []

    @property
    def children(self) -> list[Child]:
        return [*filter(None, [self.redis]), *self.replays, self.learner, *self.actors]

    @property
    def dead_children(self) -> list[Child]:
        return [child for child in self.children if child.process.poll() is not None]

    def start(
        self, folder: RunFolder, learner_flags: list[str], redis_url: str, lockstep: bool
    ) -> None:
        self.folder, self._place = folder, folder.path.resolve()
        folder.share_tokens(self._token, self._tokens["actor"])
        host, interface, ports = self._host, self._interface, set[int]()
        while len(ports) < len(self.replays):
            ports.add(split_address(free_address())[1])
        for replay, port in zip(self.replays, ports, strict=True):
            self.clients.append(Client(f"{host}:{port}", ClientAuth(self._token)))
            tokens.publish(f"{host}:{port}", self._tokens)
            replay.start(["--redis", redis_url, "--listen", f"{interface}:{port}"], folder.logs)
        for actor in self.actors:
            self._start_actor(actor)
        if lockstep and len(self.actors) > 1:
            self._wait_for_actors()
        run = ["--resume", f"--out={folder.path.resolve()}", *learner_flags]
        self.learner.start([*run, "--replay", _addresses(self.clients)], folder.logs)

    def follow_folder(self) -> Path | None:
        """Returns the folder's new place, if it has been renamed since the last call."""
        old, self._place = self._place, self.folder.path.resolve()
        if old == self._place:
            return None
        for child in self.children:
            child.follow(old, self._place)
        return self._place

    def resize(self, actors: int) -> None:
        while len(self.actors) > actors:
            self.actors.pop().close()
        while len(self.actors) < actors:
            name = f"actor-{len(self.actors) + 1}"
            variables = {"REPERTORY_TOKEN": self._tokens["actor"]}
            variables |= self._port.variables if self._port else {}
            self.actors.append(Service(self.group, "actor", name, variables))

    def grow(self, actors: int) -> None:
        """Adds to a fleet that has been started."""
        running = len(self.actors)
        self.resize(actors)
        for actor in self.actors[running:]:
            self._start_actor(actor)

    def stop(self) -> None:
        """Stops the processes in the order that loses nothing. A second Ctrl-C cuts it short."""
        self.learner.terminate()
        self.learner.process.wait()
        for actor in self.actors:
            actor.terminate()
        seconds = _OUTSIDE_EXIT_SECONDS if self._port else _ACTOR_EXIT_SECONDS
        deadline = time.monotonic() + seconds
        for actor in self.actors:
            actor.wait(max(deadline - time.monotonic(), 0))
        for replay in self.replays:
            replay.process.kill()  # It holds nothing of its own.
        if self.redis:
            self.redis.terminate()
            self.redis.wait(_REDIS_EXIT_SECONDS)
        if self.clients:
            self.folder.share_tokens(None, None)

    def close(self) -> None:
        self.group.close()
        for client in self.clients:
            client.close()
            tokens.withdraw(client.address)
        for service in (self.learner, *self.replays, *self.actors):
            service.close()

    def _start_actor(self, actor: Service) -> None:
        # With fewer actors than shards, each serves several.
        number, shards = self.actors.index(actor), len(self.clients)
        address = _addresses(self.clients[number % shards :: len(self.actors)])
        flags = self._port.flags if self._port else []
        actor.start(["--replay", address, *flags], self.replays[0].log.parent)

    def _wait_for_actors(self) -> None:
        """Waits for all actors, since lockstep never moves a slot to one that comes late."""
        deadline = time.monotonic() + _GATHER_SECONDS
        while time.monotonic() < deadline and not self.dead_children:
            with suppress(RunError):
                if len(self.clients[0].status().actors) == len(self.actors):
                    return
            time.sleep(0.05)


def _addresses(clients: list[Client]) -> str:
    return ",".join(client.address for client in clients)
