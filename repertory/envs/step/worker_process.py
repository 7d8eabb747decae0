"""A worker process, which holds one copy, and the fork server that starts workers.

The server imports the environment once, so a worker starts in milliseconds and shares most of its
memory. Neither has torch or gRPC, unless the environment imports them.

A worker reads lines from its socket: a seed to reset with, or an empty one to step. It answers each
with a line, once the new row is in shared memory. A line of JSON has attributes, and gets no
answer. All other lines that it writes are JSON, or a traceback.
"""

import faulthandler
import gc
import json
import mmap
import os
import secrets
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from repertory.config.schema import EnvConfig
from repertory.envs.make import indices
from repertory.envs.make.factory import EnvFactory
from repertory.envs.outputs.infos import Totals
from repertory.envs.step.copies import empty_rows, make_copies, require_spaces
from repertory.envs.step.generators import generators, seed_all
from repertory.errors import RepertoryError
from repertory.experience.rows import Rows
from repertory.spaces.agent import Spaces
from repertory.spaces.game import read_spaces
from repertory.system.machine import ONE_THREAD

REQUEST = struct.Struct("qqq")
"""For a new worker: its copy's number, and the `copy_index` and the seed to make that with."""
SHOW_STACK = signal.SIGUSR1
"""The worker writes its traceback to its socket, and dies."""

CLOSE_SECONDS = 10.0

_CANNOT_SHARE = 3
# Whatever a worker computes can wait for the actor and the learner, which all workers wait for.
_NICENESS = 5


def shared_row(spaces: Spaces, descriptor: int) -> Rows:
    fields = [(name, a.dtype, a.shape[1:]) for name, a in empty_rows(spaces, 1).items()]
    action = ("action", spaces.action.dtype, spaces.action.shape)
    dtype = np.dtype([*fields, action, ("reward", "float32"), ("flags", "uint8")], align=True)
    os.ftruncate(descriptor, dtype.itemsize)
    return np.frombuffer(mmap.mmap(descriptor, dtype.itemsize), dtype)


def start_module(
    name: str, descriptor: int, output: int | None = None, **setup: str
) -> subprocess.Popen[bytes]:
    """Runs a module in a session of its own, where `read_setup` returns what it was given."""
    with tempfile.TemporaryFile("w+") as file:
        json.dump({**setup, "descriptor": descriptor, "path": sys.path}, file)
        file.seek(0)
        return subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", name],
            stdin=file,
            stdout=output,
            stderr=output,
            pass_fds=[descriptor],
            env=ONE_THREAD | dict(os.environ),
            start_new_session=True,  # A fork server outlives a killed actor, to end the workers.
        )


def read_setup() -> dict[str, Any]:
    setup: dict[str, Any] = json.load(sys.stdin)
    sys.path[:] = setup["path"]
    return setup


def main() -> None:
    setup = read_setup()
    # Threads do not survive a fork. If importing starts one, each worker must import for itself.
    if not (trial := os.fork()):
        with suppress(RepertoryError):
            _factory(setup)
            if max(threading.active_count(), len(list(Path("/proc/self/task").glob("*")))) == 1:
                ForkServer(setup).run()
                os._exit(0)
        os._exit(_CANNOT_SHARE)
    if os.waitstatus_to_exitcode(os.waitpid(trial, 0)[1]) == _CANNOT_SHARE:
        ForkServer(setup).run()


class ForkServer:
    """Forks the workers. Each leads a process group, so that its children can be ended with it."""

    def __init__(self, setup: dict[str, Any]) -> None:
        self._setup, self._requests = setup, socket.socket(fileno=setup["descriptor"])
        self._spaces = read_spaces(setup["spaces"])
        self._sockets: dict[int, socket.socket] = {}
        self._signals = socket.socketpair()
        self._generators = generators()

    def run(self) -> None:
        """Serves requests for workers until the actor has gone, however it went."""
        self._signals[1].setblocking(False)
        signal.set_wakeup_fd(self._signals[1].fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        gc.freeze()  # Or each worker's collector would write to every shared page.
        while self._serve():
            self._reap()
        deadline = time.monotonic() + CLOSE_SECONDS
        while self._sockets and time.monotonic() < deadline:
            time.sleep(0.01)
            self._reap()
        for worker in self._sockets:
            kill_group(worker)

    def _serve(self) -> bool:
        if self._requests not in select.select([self._requests, self._signals[0]], [], [])[0]:
            return bool(self._signals[0].recv(4096))
        request, descriptors, _, _ = socket.recv_fds(self._requests, REQUEST.size, 3)
        if not request:
            return False
        connection, memory = socket.socket(fileno=descriptors[0]), descriptors[1]
        if not (worker := os.fork()):
            index, claimed, seed = REQUEST.unpack(request)
            if len(descriptors) > 2:
                claim = indices.CopyIndex(claimed, socket.socket(fileno=descriptors[2]))
                indices.held[index] = claim
            self._become_worker(index, seed, connection, memory)
        for descriptor in descriptors[1:]:
            os.close(descriptor)
        self._sockets[worker] = connection
        return True

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if connection := self._sockets.pop(ended[0], None):
                    kill_group(ended[0])
                    with connection, suppress(OSError):
                        connection.sendall(b" \n")  # Ends any line that it died in.
                        _send(connection, exit_code=os.waitstatus_to_exitcode(ended[1]))

    def _become_worker(self, index: int, seed: int, connection: socket.socket, memory: int) -> None:
        try:
            os.setpgid(0, 0)
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for other in (self._requests, *self._signals, *self._sockets.values()):
                other.close()
            connection.set_inheritable(False)
            _send(connection, pid=os.getpid())
            faulthandler.enable(connection, all_threads=False)
            faulthandler.register(SHOW_STACK, connection, all_threads=False, chain=True)
            os.nice(_NICENESS)
            factory = _factory(self._setup, seed - index)
            # Or all workers would draw the same from the generators that importing has made.
            seed_all(self._generators + generators(), lambda: secrets.randbits(31))
            _work(factory, self._spaces, index, connection, memory)
        except RepertoryError as error:
            _send(connection, error=str(error), exit_status=error.exit_status)
        except ConnectionError:  # The actor has gone.
            pass
        sys.exit()  # So that what the environment has left to `atexit` is done.


def kill_group(leader: int) -> None:
    with suppress(OSError):
        os.killpg(leader, signal.SIGKILL)


def _work(
    factory: EnvFactory, spaces: Spaces, index: int, connection: socket.socket, memory: int
) -> None:
    row, has_failed = shared_row(spaces, memory), False
    with closing(make_copies(factory, index, 1)) as copies:
        require_spaces(copies, spaces, factory.config.id)
        columns = [(row[name], copies.observations[name]) for name in empty_rows(spaces, 1)]
        columns += [(row["reward"], copies.reward), (row["flags"], copies.flags)]
        finals: dict[int, Totals] = {}
        copies.infos.finals = finals
        for request in connection.makefile("rb"):
            if request.startswith(b"{"):
                copies.assign(request.decode())
                continue
            finals.clear()
            copies.infos.episodes.latest.clear()
            if request == b"\n":
                copies.step(row["action"].copy())
            else:
                if not has_failed:
                    copies.faults.streaks.clear()
                copies.reset([int(request)])
                has_failed = False
            for shared, own in columns:
                shared[:] = own
            faults, totals = copies.faults.drain(), copies.infos.drain()
            has_failed |= bool(faults)
            news = {"faults": faults, "totals": totals, "final": finals.get(0, {})}
            if ended := copies.infos.episodes.drain():
                news["ended"] = ended
            if totals or ended:
                news["figures"] = copies.infos.episodes.so_far(0)
            if taken := copies.infos.actions_taken.drain():
                news["taken"] = taken[0].tolist()
            has_news = faults or totals or ended or taken
            connection.sendall(f"{json.dumps(news) if has_news else ''}\n".encode())


def _factory(setup: dict[str, Any], first_seed: int = 0) -> EnvFactory:
    config = EnvConfig.model_validate_json(setup["env"])
    return EnvFactory(config, seeds_each=True, first_seed=first_seed)


def _send(connection: socket.socket, **news: Any) -> None:
    connection.sendall(f"{json.dumps(news)}\n".encode())


if __name__ == "__main__":
    main()
