"""Steps a second with the same network, batch and updates per step.

A rate runs from the end of the third update to the end of the last, so it leaves out both sides'
compiling. Ours is done beforehand, by a run that fills the cache.
"""

import statistics
from contextlib import closing
from itertools import pairwise

from benchmarks.common import SEEDS, scratch, training_lines
from benchmarks.results import remembered
from benchmarks.systems import COMPILING_UPDATES, PEERS, SETTINGS, Failure, Mark, rate, train_ours
from benchmarks.tables import header, listed, row
from repertory.runs.checkpoint import Checkpoint

SECONDS = 60
EQUAL = {"defaults": "classic", "precision": "float32", "compile": True}
CASES = {
    "halfcheetah-sac": ("SAC, HalfCheetah", ["sbx"]),
    "halfcheetah-td3": ("TD3, HalfCheetah", ["sbx"]),
    "halfcheetah-ppo": ("PPO, HalfCheetah", ["sbx"]),
    "pong-ppo": ("PPO, Pong", ["sb3"]),
    "lunarlander-ppo": ("PPO, LunarLander", ["sb3", "sbx", "rllib"]),
    "pendulum-td3": ("TD3, Pendulum", ["sb3"]),
    "lunarlander-dqn": ("DQN, LunarLander", ["sb3", "rllib"]),
    "lunarlander-appo": ("Asynchronous PPO, LunarLander", ["sample_factory"]),
}


def ours(settings, seed, seconds):
    """Steps are counted a block at a time, so both ends are at lines where their count rose."""
    lines = training_lines(None, seed, settings, seconds)
    start = sorted({line["updates"] for line in lines} - {0})[COMPILING_UPDATES - 1]
    return rate(
        [
            Mark(line["wall_seconds"], line["env_steps"])
            for before, line in pairwise(lines)
            if line["updates"] >= start and line["env_steps"] > before["env_steps"]
        ]
    )


def fill_cache(settings):
    """The third update waits for the compiler."""
    with scratch() as folder:
        marks = train_ours(folder, None, settings | {"evaluation.episodes": 0}, 0, every=1)
        with closing(marks):
            updates = (Checkpoint.load(mark.path).counters["version"] for mark in marks)
            next(count for count in updates if count > 2 * COMPILING_UPDATES)


def theirs(peer, env, settings, seed, seconds):
    """The rate and the threads, or what failed."""

    def measure(threads):
        marks = []
        with (
            scratch() as folder,
            closing(peer.train(folder, env, settings, seed, threads)) as run,
        ):
            for mark in run:
                marks.append(mark)
                if marks[COMPILING_UPDATES:] and mark.seconds > marks[0].seconds + seconds:
                    break
        return rate(marks[COMPILING_UPDATES - 1 :]), threads

    try:
        threads = peer.threads(env, settings, with_start=False)
        return remembered(measure, threads, key=[peer.name, "rate", env, settings, seed])
    except Failure as failure:
        return failure


def run(rows=CASES, systems=None, seconds=SECONDS):
    header("Settings", "Repertory", "Peer", "Its threads", "Its rate", "Ratio of medians")
    for case in rows:
        (title, names), given, rates = CASES[case], SETTINGS[case], []
        runs = {peer: [] for peer in PEERS if peer.name in set(names) & set(systems or names)}
        fill_cache(keys := given["repertory"] | EQUAL)
        for seed in SEEDS:  # In turn, since a machine's speed drifts.
            rates.append(remembered(ours, keys, seed, seconds, key=["repertory", "rate"]))
            for peer, results in runs.items():
                results.append(theirs(peer, keys["env"], given[peer.name], seed, seconds))
        for peer, results in runs.items():
            cells = [title, listed(rates, ",.0f", "; "), peer.title]
            if failures := [result for result in results if isinstance(result, Failure)]:
                row(*cells, "", f"Failed: {failures[0]}", "")
                continue
            their_rates, threads = zip(*results, strict=True)
            ratio = statistics.median(rates) / statistics.median(their_rates)
            row(*cells, threads[0], listed(their_rates, ",.0f", "; "), f"{ratio:.2f}×")
