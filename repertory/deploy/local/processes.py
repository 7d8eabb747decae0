"""Child processes that cannot outlive the launcher, and why one of them died."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from repertory.errors import RepertoryError, RunError, error_for
from repertory.service.control import STANDBY_FLAG, Control
from repertory.system.machine import ONE_THREAD
from repertory.system.watchdog import HANG_MARK, cause_of_death
from repertory.transport.client_auth import VARIABLES

# Leads the children's process group, and ends it when its input closes, as it does however the
# launcher dies. The pause lets the learner save and Redis flush.
_REAPER = """
trap "" TERM HUP; read -r _; kill -TERM 0
command -p sleep 3; command -p rm -rf "$1"; kill -KILL 0
"""
# Looking for garbage takes a sixth of the imports' time, and finds none. `service.run` resumes it.
_SERVICE = "import gc; gc.disable(); from repertory_{}.__main__ import main; main()"


class ProcessGroup:
    """A process group of its own, so that Ctrl-C reaches the launcher alone."""

    def __init__(self, hidden: Collection[str] = ()) -> None:
        """The services are not given the `hidden` variables, nor those meant for a cluster."""
        # Each would claim the same port for its metrics.
        unwanted = {*hidden, *VARIABLES, "REPERTORY_METRICS", "REPERTORY_UNTIL_DONE"}
        inherited = {key: value for key, value in os.environ.items() if key not in unwanted}
        self.environment = ONE_THREAD | inherited
        self.scratch = Path(tempfile.mkdtemp(prefix="repertory-"))
        self._reaper = subprocess.Popen(
            ["/bin/sh", "-c", _REAPER, "repertory-reaper", self.scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self._members: list[subprocess.Popen[bytes]] = []

    def spawn(self, command: Sequence[str], log: Path, **options: Any) -> subprocess.Popen[bytes]:
        with log.open("ab") as output:
            process = subprocess.Popen(
                command, stdout=output, stderr=output, process_group=self._reaper.pid, **options
            )
        self._members = [member for member in self._members if member.poll() is None] + [process]
        return process

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._reaper.pid, signal.SIGKILL)
        self._reaper.communicate()
        for member in self._members:
            member.wait()
        shutil.rmtree(self.scratch, ignore_errors=True)


class Child:
    """A process that can be started again."""

    def __init__(self, group: ProcessGroup, name: str, arguments: list[str], log: Path) -> None:
        self.name, self.log = name, log
        self._group, self._arguments = group, arguments
        self._log_start = 0
        self.process = self._spawn()

    def _spawn(self) -> subprocess.Popen[bytes]:
        raise NotImplementedError

    def restart(self) -> None:
        self.process = self._spawn()

    def reported_error(self) -> RepertoryError | None:
        """Returns the reason that the process gave for stopping, which a restart cannot cure."""
        return None

    def follow(self, old: Path, new: Path) -> None:
        """Points its log and arguments to the folder's new name, for when it is started again."""
        self.log = new / self.log.parent.name / self.log.name
        self._arguments = [word.replace(str(old), str(new)) for word in self._arguments]

    def terminate(self) -> None:
        self.process.terminate()
        self.process.send_signal(signal.SIGCONT)

    @property
    def is_stopped(self) -> bool:
        """Whether a signal has stopped it. A debugger's or a profiler's pause does not count."""
        if self.process.returncode is not None or not hasattr(os, "waitid"):
            return False
        options = os.WSTOPPED | os.WNOHANG | os.WNOWAIT
        try:
            return os.waitid(os.P_PID, self.process.pid, options) is not None
        except ChildProcessError:
            return False

    def wait(self, seconds: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)

    def cause_of_death(self) -> str:
        """Returns words that can follow the process's name in a sentence."""
        with self.log.open("rb") as file:
            file.seek(max(self._log_start, file.seek(0, os.SEEK_END) - 2**16))
            output = file.read().decode(errors="replace")
        exit_code = self.process.wait()
        return cause_of_death(exit_code, output, exit_code > 0 and HANG_MARK in output)


class Service(Child):
    """One of the three services. It starts importing at once, and working when it is told to."""

    def __init__(
        self, group: ProcessGroup, role: str, name: str, variables: dict[str, str] | None = None
    ) -> None:
        self._environment = group.environment | (variables or {})
        self._role = role
        super().__init__(group, name, [], group.scratch / f"{name}.log")

    def ask(self, question: dict[str, Any]) -> Any:
        with contextlib.suppress(OSError):
            self._control.send({"question": question})
        reply = self._control.receive()
        if "answer" in reply:
            return reply["answer"]
        raise _error_in(reply) or RunError(f"The check {self.cause_of_death()}.")

    def start(self, arguments: Sequence[str], logs: Path) -> None:
        self._arguments, self.log = list(arguments), logs / f"{self.name}.log"
        self.log.touch()
        self._log_start = self.log.stat().st_size
        with contextlib.suppress(OSError):  # If it has died, its supervisor will see to that.
            flags = [*arguments, "--launched"]
            self._control.send({"arguments": flags, "log": str(self.log.resolve())})

    def restart(self) -> None:
        # A kill comes from outside. Any other death of an actor is likely its environment's doing.
        is_killed = self.process.returncode in (-signal.SIGKILL, -signal.SIGTERM, 0)
        if self._role == "actor" and not is_killed and "--workers" not in self._arguments:
            self._arguments.append("--workers")
        self._control.close()
        super().restart()
        self.start(self._arguments, self.log.parent)

    def reported_error(self) -> RepertoryError | None:
        return _error_in(self._control.receive(wait=False))

    def close(self) -> None:
        self._control.close()

    def _spawn(self) -> subprocess.Popen[bytes]:
        ours, theirs = socket.socketpair()
        self._control = Control(ours)
        # -P: a user's own random.py or queue.py in this directory must not hide Python's.
        command = [sys.executable, "-P", "-u", "-c", _SERVICE.format(self._role), STANDBY_FLAG]
        with theirs:
            return self._group.spawn(command, self.log, stdin=theirs, env=self._environment)


def _error_in(message: dict[str, Any]) -> RepertoryError | None:
    return error_for(message["exit_status"], message["error"]) if "error" in message else None
