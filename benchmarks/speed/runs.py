"""Runs a system for just long enough to find its steady rate."""

import itertools
import math
from contextlib import closing

from benchmarks.common import scratch, train_command
from benchmarks.systems import COMPILING_UPDATES, Failure, Mark, as_of, launched, rate
from benchmarks.update_lines import UpdateLines

WINDOW_SECONDS = 10
_LEAST_UPDATES = 3
_POLL_SECONDS = 0.5
_WATCHED = {"log_seconds": 0.1, "evaluation.episodes": 0}


def updates(settings, seed, variables=None):
    """Yields the line of metrics that follows each update, up to ten times a second."""
    with scratch() as folder:
        lines = UpdateLines(folder / "run")
        command = train_command(None, folder / "run", seed, settings | _WATCHED)
        with launched(command, folder, variables or {}) as (_, run):
            for _ in run(math.inf, every=_POLL_SECONDS):
                yield from lines.read()


def our_rate(settings, seed, settling_seconds, commit=None):
    """Off-policy, a step is a gradient step. Steps of the environment come a block at a time."""
    count = "env_steps" if settings["algo"]["name"] == "ppo" else "updates"
    with closing(updates(settings, seed, commit and as_of(commit))) as lines:
        marks = (Mark(line["wall_seconds"], line[count]) for line in lines)
        # A line has the time at which its update began, so one more is skipped than of a peer's.
        return _steady_rate(marks, COMPILING_UPDATES, settling_seconds)


def their_rate(peer, env, settings, seed, threads):
    with scratch() as folder, closing(peer.train(folder, env, settings, seed, threads)) as marks:
        return _steady_rate(marks, COMPILING_UPDATES - 1)


def _steady_rate(marks, skipped, settling_seconds=0):
    start, steady = None, []
    for mark in itertools.islice(marks, skipped, None):
        start = start or mark.seconds + settling_seconds
        if mark.seconds >= start:
            steady.append(mark)
        if steady[_LEAST_UPDATES:] and mark.seconds - steady[0].seconds > WINDOW_SECONDS:
            return rate(steady)
    raise Failure("The run ended before its rate was known.")
