"""Environments that wait, or that have processes of their own."""

import fcntl
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from gymnasium import spaces
from toys import Match, Toy


class Waiting(Match):
    """Each step sleeps. Copy `stuck` does not finish a step while the file `gate` exists."""

    def __init__(self, copy_index=0, seconds=0.002, stuck=None, gate=None, log=None):
        super().__init__("discrete")
        self.seconds, self.gate = seconds, Path(gate) if copy_index == stuck else None
        if log:
            with Path(log).open("a") as file:
                file.write(f"{copy_index} {os.getpid()}\n")

    def step(self, action):
        time.sleep(self.seconds)
        while self.gate and self.gate.exists():
            time.sleep(0.01)
        return super().step(action)


class Broken(Waiting):
    """Copy 1 never takes a step."""

    def __init__(self, copy_index=0):
        super().__init__()
        self.is_broken = copy_index == 1

    def step(self, action):
        if self.is_broken:
            raise OSError("the licence has run out")
        return super().step(action)


class Halves(Toy):
    """Odd copies are ten times slower than even ones, and only they show the second input.

    They pay for the opposite action.
    """

    observation_space = spaces.Box(-1, 1, (2,))

    def __init__(self, copy_index=0):
        super().__init__(discrete=True)
        self.half = copy_index % 2

    def observe(self):
        self.bit = int(self.np_random.integers(2))
        return np.eye(2, dtype=np.float32)[self.half] * (2 * self.bit - 1)

    def pay(self, action):
        time.sleep(0.02 if self.half else 0.002)
        return float(action == self.bit ^ self.half)


class Pooling(Toy):
    def reset(self, **options):
        with multiprocessing.Pool(2) as pool:
            assert pool.map(abs, [-1, -2]) == [1, 2]
        return super().reset(**options)


class Parent(Toy):
    """Shows the ids of its process and of a child, which it ends in `close`."""

    observation_space = spaces.Box(0, np.inf, (2,), np.float64)

    def __init__(self, closed=None):
        super().__init__()
        self.child, self.closed = subprocess.Popen(["sleep", "600"]), closed

    def observe(self):
        return np.float64([os.getpid(), self.child.pid])

    def close(self):
        self.child.terminate()
        self.child.wait()
        if self.closed:
            Path(self.closed).touch()


class Light(Toy):
    """Shows whether its process has torch or gRPC."""

    def observe(self):
        return np.float32(["torch" in sys.modules or "grpc" in sys.modules])


class Queueing(Waiting):
    """All copies wait for one server, which takes a step at a time."""

    def __init__(self, server, seconds):
        super().__init__(seconds=seconds)
        self.server = Path(server)

    def step(self, action):
        with self.server.open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return super().step(action)


class Licensed(Waiting):
    """There are four seats."""

    def __init__(self, copy_index=0, seconds=0.1):
        if copy_index >= 4:
            raise OSError("no seat is free")
        super().__init__(seconds=seconds)


class Heavy(Waiting):
    """Its memory is in a program of its own."""

    def __init__(self, megabytes, seconds):
        super().__init__(seconds=seconds)
        program = f"import sys; kept = b'x' * {megabytes}_000_000; print(); sys.stdin.read()"
        command = [sys.executable, "-S", "-u", "-c", program]
        self.child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.child.stdout.readline()

    def close(self):
        self.child.communicate()


class Delegating(Waiting):
    """Each step waits for another program, which computes for 20 ms."""

    def step(self, action):
        program = "import time\nwhile time.process_time() < 0.02: pass"
        subprocess.run([sys.executable, "-S", "-c", program], check=True)
        return super().step(action)


class Counted(Waiting):
    """Notes each call in the file `calls`. A reset takes as long as a step."""

    def __init__(self, calls, seconds):
        super().__init__(seconds=seconds)
        self.calls = Path(calls)

    def reset(self, **options):
        self._note("reset")
        time.sleep(self.seconds)
        return super().reset(**options)

    def step(self, action):
        self._note("step")
        return super().step(action)

    def _note(self, call):
        with self.calls.open("a") as file:
            print(call, file=file)


class Computing(Match):
    def step(self, action):
        end = time.thread_time() + 0.003
        while time.thread_time() < end:
            pass
        return super().step(action)
