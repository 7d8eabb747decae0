"""Kills, freezes and partitions the processes of real runs, at random but from a seed.

The faults come one after another, and the variable SEED chooses them. The victim is an actor, a
shard, the learner or Redis. Afterwards ledger.py accounts for every block that was acknowledged.
Killing Redis loses nothing here, since the kernel keeps what it has written.

The run `sleeper` has a simulator that sleeps, whose copies therefore live in worker processes.
Half of its faults kill or freeze a worker: a process below an actor that holds a training copy.
Such a fault is over when that process is gone and the copy has taken a step in another.
"""

import itertools
import json
import os
import random
import signal
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest import mock

import psutil

import repertory
from benchmarks.common import evaluation, scratch, simulator
from benchmarks.ledger import account
from benchmarks.proxy import Proxy
from benchmarks.tables import header, row
from repertory.client import Replay
from repertory.deploy.local import launcher
from repertory.deploy.local.fleet import Fleet

FAULTS = 25
PATIENCE_SECONDS = 180
ENDLESS = {"target_return": None, "steps": 10**9, "checkpoint_seconds": 2}
SLEEPERS = 16
RUNS = {
    "cartpole-ppo": {},
    "pendulum-td3": {
        "replay.shards": 2,
        "replay.rows": 2_000_000,
        "collect.streams": 4,
        "algo.updates_per_step": 1,
    },
    "speaker-maddpg": {"replay.rows": 2_000_000},
    "cartpole-ga": {},
    "sleeper": {
        "env.id": simulator("Sleeper"),
        "env.timeout": 5,
        "algo": "ppo",
        "collect.streams": SLEEPERS,
        "collect.block_length": 16,
        "evaluation.every": 4_000,
        "evaluation.episodes": 2,
    },
}


class Wired(Fleet):
    """The launcher's fleet, with a proxy on the connection that each service makes."""

    def start(self, *arguments):
        self.proxies = {}
        for service in (*self.replays, self.learner, *self.actors):
            service.start = self._through_proxies(service)
        super().start(*arguments)
        Wired.current = self

    def _through_proxies(self, service):
        start = service.start

        def rewired(arguments, logs):
            if service.name not in self.proxies:
                is_replay = "--redis" in arguments
                at = arguments.index("--redis" if is_replay else "--replay") + 1
                proxies = self.proxies[service.name] = list(map(Proxy, arguments[at].split(",")))
                arguments[at] = "redis://" * is_replay + ",".join(p.address for p in proxies)
            start(arguments, logs)

        return rewired


class Watch:
    """When updates were made, by the launcher's reports."""

    def __init__(self):
        self.times, self.updates, self.steps, self.highest = [], 0, 0, 0

    def __call__(self, progress):
        if progress.updates > self.updates:
            self.times.append(time.monotonic())
        self.updates, self.steps = progress.updates, progress.env_steps
        self.highest = max(self.highest, self.steps)


def wait(condition, training, failure="The run did not recover."):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if training.done() or time.monotonic() > deadline:
            ending = training.exception() if training.done() else None
            raise RuntimeError(failure) from ending
        time.sleep(0.05)


def workers(diary):
    """By the number of a training copy that each holds, which its open diary gives away."""
    found = {}
    for actor in Wired.current.actors:
        with suppress(psutil.NoSuchProcess):
            for process in psutil.Process(actor.process.pid).children(recursive=True):
                paths = [Path(file.path) for file in process.open_files()]
                found |= {int(path.name): process for path in paths if path.parent == diary}
    return {copy: process for copy, process in found.items() if copy < SLEEPERS}


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def inflict_on_worker(rng, watch, training, diary):
    """Like `inflict`."""
    deadline = time.monotonic() + 20  # An actor that was just replaced has none yet.
    while not (found := workers(diary)):
        if time.monotonic() > deadline:
            raise RuntimeError("No copy of the sleeping simulator is in a worker process.")
        time.sleep(0.2)
    kind, began = rng.choice(["kill", "freeze"]), len(watch.times) - 1
    copy = sorted(found)[int(rng.random() * len(found))]
    with suppress(psutil.NoSuchProcess):
        found[copy].send_signal(signal.SIGKILL if kind == "kill" else signal.SIGSTOP)
    wait(lambda: is_gone(found[copy]), training, "A frozen worker was never ended.")
    written = (file := diary / str(copy)).stat().st_size
    wait(lambda: file.stat().st_size > written, training, f"Copy {copy} never came back.")
    return f"{kind} a worker", f"copy {copy}", longest_pause(watch, began, training)


def longest_pause(watch, began, training):
    """Between updates from number `began` on, once the run has shown that it goes on."""
    # A few updates can come from what had been fetched already.
    highest, seen = watch.highest, len(watch.times)
    wait(lambda: watch.steps > highest and len(watch.times) > seen + 5, training)
    return max(b - a for a, b in itertools.pairwise(watch.times[began:]))


def inflict(rng, watch, training):
    """Returns the fault, and the longest pause in updates beyond the fault's own length."""
    fleet, kind = Wired.current, rng.choice(["kill", "freeze", "pause", "partition"])
    victim = rng.choice([c for c in fleet.children if kind != "partition" or c is not fleet.redis])
    process, began, length = victim.process, len(watch.times) - 1, 0
    if kind == "partition":
        proxy, length = rng.choice(fleet.proxies[victim.name]), rng.uniform(1, 20)
        proxy.cut()
        time.sleep(length)
        proxy.heal()
    else:
        process.send_signal(signal.SIGKILL if kind == "kill" else signal.SIGSTOP)
        if kind == "pause":
            time.sleep(length := rng.uniform(0.5, 4))
            process.send_signal(signal.SIGCONT)
        else:
            wait(lambda: victim.process is not process, training)
    return kind, victim.name, max(longest_pause(watch, began, training) - length, 0)


def torment(name, count, rng, out, diary):
    """Returns the faults, and the epochs that ended with the death of Redis."""
    watch, faults, fatal = Watch(), [], set()
    preset, settings = name, RUNS[name]
    if has_workers := name == "sleeper":
        preset, settings = None, settings | {"env.kwargs": {"diary": str(diary)}}
    keys = {"overrides": ENDLESS | settings, "out": out, "actors": 2, "progress": watch}
    with mock.patch.object(launcher, "Fleet", Wired), ThreadPoolExecutor(1) as pool:
        training = pool.submit(repertory.train, preset, **keys)
        try:
            wait(lambda: len(watch.times) > 5, training)
            for number in range(count):
                time.sleep(rng.uniform(0, 2))
                if has_workers and number % 2 == 0:
                    faults.append(inflict_on_worker(rng, watch, training, diary))
                    continue
                epoch = json.loads((out / "run.json").read_text())["epoch"]
                faults.append(fault := inflict(rng, watch, training))
                if fault[0] in ("kill", "freeze") and fault[1] == "redis":
                    fatal.add(epoch)
            with Replay(out) as replay:
                replay.stop()
            training.result(PATIENCE_SECONDS)
        finally:
            if not training.done():
                Wired.current.learner.terminate()
    return faults, fatal


def score(out, checkpoint, episodes):
    options = ["--checkpoint", checkpoint, *([f"--episodes={episodes}"] if episodes else [])]
    return f"{evaluation(out, *options)['mean_return']:.3g}"


def run(runs=RUNS, faults=FAULTS):
    seed, everything = os.environ.get("SEED", "0"), []
    blocks = ("Blocks acknowledged", "Flushed", "Lost with Redis", "Lost otherwise", "Doubled")
    header("Run", "Faults", *blocks, "Score of `best`", "Of `latest`")
    for preset in runs:
        logging = mock.patch.dict(os.environ, REPERTORY_LOG_BLOCKS="1")
        with scratch() as out, scratch() as diary, logging:
            rng = random.Random(seed + preset)
            inflicted, fatal = torment(preset, faults, rng, out, diary.resolve())
            ledger, episodes = account(out), RUNS[preset].get("evaluation.episodes")
            scores = (score(out, name, episodes) for name in ("best", "latest"))
            with_redis = sum(ledger.lost[epoch] for epoch in fatal)
            lost = (with_redis, ledger.lost.total() - with_redis, ledger.doubled)
            row(
                f"`{preset}`",
                len(inflicted),
                f"{ledger.acknowledged:,}",
                ledger.flushed,
                *lost,
                *scores,
            )
        everything += inflicted
    print()
    header("Fault", "Count", "Median seconds to recover", "Most", "Its victim")
    for kind in sorted({fault[0] for fault in everything}):
        pauses = [(pause, victim) for its, victim, pause in everything if its == kind]
        median, (most, victim) = statistics.median(p for p, _ in pauses), max(pauses)
        row(kind, len(pauses), f"{median:.1f}", f"{most:.1f}", victim)
