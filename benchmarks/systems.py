"""Installs and runs Repertory and its peers, and follows each run in the same terms."""

import json
import math
import os
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import yaml

from benchmarks.common import scratch, train_command
from benchmarks.results import remembered
from repertory.runs.folder import RunFolder
from repertory.system.machine import usable_cores

HERE = Path(__file__).parent
SETTINGS = yaml.safe_load((HERE / "peers/settings.yaml").read_text())
TORCH = next(w for w in (HERE.parent / "constraints.txt").read_text().split() if "torch==" in w)
PROBE_SECONDS = 30
COMPILING_UPDATES = 3
_POLL_SECONDS = 0.2
_USAGE_SECONDS = 15


@dataclass(frozen=True)
class Mark:
    """The end of an update, counted from the command's start, and any checkpoint of it."""

    seconds: float
    steps: int
    path: str | None = None


class Usage:
    """What a run has used: cores on average, and its highest proportional set size."""

    def __init__(self):
        self.seconds = self.cores = self.bytes = 0
        self._cpu, self._due = {}, 0

    def read(self, process, seconds):
        self.seconds = seconds
        if seconds < self._due:
            return
        self._due, size = seconds + _USAGE_SECONDS, 0
        with suppress(psutil.NoSuchProcess):
            for member in (process, *process.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    self._cpu[member.pid] = sum(member.cpu_times()[:2])
                    size += member.memory_full_info().pss
        self.cores, self.bytes = sum(self._cpu.values()) / seconds, max(self.bytes, size)


class Failure(Exception):
    """A system could not be installed, or crashed."""


@dataclass(frozen=True)
class Peer:
    name: str
    title: str
    packages: tuple[str, ...]

    def python(self):
        environment = HERE / ".peers" / self.name
        if not (environment / "installed").exists():
            subprocess.run([sys.executable, "-m", "venv", environment], check=True)
            command = [environment / "bin/pip", "install", "-q", TORCH, *self.packages]
            if (pip := subprocess.run(command, capture_output=True, text=True)).returncode:
                raise Failure(f"pip: {pip.stderr.strip().splitlines()[-1]}")
            (environment / "installed").touch()
        return environment / "bin/python"

    def train(self, folder, env, settings, seed, threads, every=0, seconds=math.inf, usage=None):
        """Yields marks as they come. Closing it ends the run."""
        job = {"env": env, "settings": settings, "seed": seed, "threads": threads, "every": every}
        variables = {"BENCHMARK_JOB": json.dumps(job | {"folder": str(folder)})}
        variables["PYTHONPATH"] = str(HERE.parent)  # For simulators.py.
        command = [self.python(), HERE / f"peers/train_{self.name}.py"]
        (folder / "lines").touch()
        with (folder / "lines").open() as lines, launched(command, folder, variables) as (_, run):
            for started in run(seconds, usage):
                for line in map(json.loads, lines.readlines()):
                    yield Mark(line["time"] - started, line["steps"], line["path"])

    def threads(self, env, settings):
        """The winner of a probe: in the time from the start to equal steps."""
        choices = sorted({1, usable_cores()})

        def probe(threads):
            marks = []
            with scratch() as folder, closing(self.train(folder, env, settings, 0, threads)) as run:
                for mark in run:
                    marks.append([mark.seconds, mark.steps])
                    if marks[COMPILING_UPDATES:] and mark.seconds > PROBE_SECONDS / len(choices):
                        break
            return marks

        runs = {n: remembered(probe, n, key=[self.name, "probe", env, settings]) for n in choices}
        common = min(marks[-1][1] for marks in runs.values())
        return min(runs, key=lambda n: next(at for at, steps in runs[n] if steps >= common))


_BOX2D = ("Box2D", "pygame-ce")
_ZOO = ("stable-baselines3==2.9.2", "gymnasium[mujoco]==1.4.0", *_BOX2D)
SB3 = Peer("sb3", "Stable-Baselines3", (*_ZOO, "ale-py", "opencv-python-headless"))
SBX = Peer("sbx", "SBX", (*_ZOO, "sbx-rl==0.28.0"))
PEERS = (
    SB3,
    SBX,
    Peer("rllib", "RLlib", ("ray[rllib]==2.61.0", *_BOX2D)),
    Peer("sample_factory", "Sample Factory", ("sample-factory==2.1.1", *_BOX2D)),
)
TORCHRL = Peer("torchrl", "TorchRL", ("torchrl==0.15.0", "gymnasium==1.4.0"))
"""Only its collector is timed, so it is not among the `PEERS` that race to a score."""


def as_of(commit):
    """The variables under which `repertory` runs that commit's code, from the clone's history."""
    tree = HERE / ".peers" / commit
    if not tree.exists():
        archive = subprocess.run(["git", "archive", commit], cwd=HERE.parent, capture_output=True)
        if archive.returncode:
            raise Failure(f"This clone lacks the commit {commit}. Run `git fetch --unshallow`.")
        partial = tree.with_suffix(".partial")
        partial.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-x", "-C", partial], input=archive.stdout, check=True)
        partial.rename(tree)
    folders = [tree, *(tree / service for service in ("actor", "learner", "replay"))]
    # `python -m` would otherwise import today's code from the working directory.
    return {"PYTHONPATH": os.pathsep.join(map(str, folders)), "PYTHONSAFEPATH": "1"}


def train_ours(
    folder, preset, settings, seed, every, actors=None, seconds=math.inf, usage=None, commit=None
):
    """Like `Peer.train`, with a mark for each checkpoint."""
    saving = {"checkpoint_steps": every, "keep_checkpoints": 10**6}
    command, seen = train_command(preset, folder / "run", seed, settings | saving, actors), 0
    with launched(command, folder, as_of(commit) if commit else {}) as (_, run):
        for started in run(seconds, usage):
            for path in RunFolder(folder / "run").numbered_checkpoints()[seen:]:
                seen += 1
                yield Mark(path.stat().st_mtime - started, int(path.stem[5:]), str(path))


def rate(marks):
    """Steps a second from the end of the first update to the end of the last."""
    return (marks[-1].steps - marks[0].steps) / (marks[-1].seconds - marks[0].seconds)


@contextmanager
def launched(command, folder, variables):
    """Gives the process, and a generator that keeps yielding its start time while it lasts."""

    def run(seconds, usage=None, every=_POLL_SECONDS):
        while process.poll() is None and time.time() < started + seconds:
            time.sleep(every)
            if usage:
                usage.read(process, time.time() - started)
            yield started
        yield started
        if process.returncode:
            raise Failure((folder / "log").read_text().strip().splitlines()[-1])

    with (folder / "log").open("w") as log, scratch() as temporary:
        # Runs that share the machine each need their copies to count from 0.
        own = {"TMPDIR": temporary, "REPERTORY_COPY_SCOPE": temporary.name}
        variables = os.environ | variables | own
        started = time.time()
        process = psutil.Popen(command, stdout=log, stderr=log, env=variables)
        try:
            yield process, run
        finally:
            family = [process, *process.children(recursive=True)] if process.poll() is None else []
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            psutil.wait_procs(family, timeout=2)
