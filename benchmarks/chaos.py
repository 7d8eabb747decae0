"""Kills, freezes and partitions the processes of real runs, at random but from a seed."""

import itertools
import json
import os
import random
import signal
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import repertory
from benchmarks.common import BIN, scratch
from benchmarks.ledger import account
from benchmarks.proxy import Proxy
from benchmarks.tables import header, row
from repertory.client import Replay
from repertory.local import launcher
from repertory.local.fleet import Fleet

FAULTS = 25
PATIENCE_SECONDS = 180
ENDLESS = {"target_return": None, "steps": 10**9, "checkpoint_seconds": 2}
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
}


class Wired(Fleet):
    """The launcher's fleet, with a proxy on the connection that each service makes."""

    def start(self, folder, device, redis_url):
        self.proxies = {}
        for service in (*self.replays, self.learner, *self.actors):
            service.start = self._through_proxies(service)
        super().start(folder, device, redis_url)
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


def wait(condition, training):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if training.done() or time.monotonic() > deadline:
            ending = training.exception() if training.done() else None
            raise RuntimeError("The run did not recover.") from ending
        time.sleep(0.05)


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
    # A few updates can come from what had been fetched already.
    highest, seen = watch.highest, len(watch.times)
    wait(lambda: watch.steps > highest and len(watch.times) > seen + 5, training)
    pause = max(b - a for a, b in itertools.pairwise(watch.times[began:]))
    return kind, victim.name, max(pause - length, 0)


def torment(preset, settings, rng, out):
    """Returns the faults, and the epochs that ended with the death of Redis."""
    watch, faults, fatal = Watch(), [], set()
    keys = {"overrides": ENDLESS | settings, "out": out, "actors": 2, "progress": watch}
    with mock.patch.object(launcher, "Fleet", Wired), ThreadPoolExecutor(1) as pool:
        training = pool.submit(repertory.train, preset, **keys)
        try:
            wait(lambda: len(watch.times) > 5, training)
            for _ in range(FAULTS):
                time.sleep(rng.uniform(0, 2))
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


def score(out, checkpoint):
    command = [BIN / "repertory", "evaluate", out, "--json", "--checkpoint", checkpoint]
    return f"{json.loads(subprocess.check_output(command))['mean_return']:.3g}"


def run():
    seed, everything = os.environ.get("SEED", "0"), []
    blocks = ("Blocks acknowledged", "Flushed", "Lost with Redis", "Lost otherwise", "Doubled")
    header("Run", "Faults", *blocks, "Score of `best`", "Of `latest`")
    for preset, settings in RUNS.items():
        with scratch() as out, mock.patch.dict(os.environ, REPERTORY_LOG_BLOCKS="1"):
            faults, fatal = torment(preset, settings, random.Random(seed + preset), out)
            ledger, scores = account(out), (score(out, name) for name in ("best", "latest"))
            with_redis = sum(ledger.lost[epoch] for epoch in fatal)
            lost = (with_redis, ledger.lost.total() - with_redis, ledger.doubled)
            row(
                f"`{preset}`",
                len(faults),
                f"{ledger.acknowledged:,}",
                ledger.flushed,
                *lost,
                *scores,
            )
        everything += faults
    print()
    header("Fault", "Count", "Median seconds to recover", "Most", "Its victim")
    for kind in sorted({fault[0] for fault in everything}):
        pauses = [(pause, victim) for its, victim, pause in everything if its == kind]
        median, (most, victim) = statistics.median(p for p, _ in pauses), max(pauses)
        row(kind, len(pauses), f"{median:.1f}", f"{most:.1f}", victim)
