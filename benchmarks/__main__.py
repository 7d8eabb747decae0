"""Runs the benchmarks, or those named, one after another, and prints a Markdown table for each."""

import argparse
import os

from benchmarks import (
    acting,
    actor,
    actor_counts,
    chaos,
    defaults,
    games,
    generation,
    gpu,
    learning,
    pong,
    rates,
    replay,
    results,
    sizing,
    soak,
    start,
    steps_to_score,
    time_to_score,
    waiting,
)

SPEED = {
    "time-to-score": time_to_score.run,
    "rates": rates.run,
    "steps-to-score": steps_to_score.run,
    "start": start.run,
    "actor": actor.run,
    "waiting": waiting.run,
    "replay": replay.run,
    "gpu": gpu.run,
}
BENCHMARKS = {
    "learning": learning.run,
    "defaults": defaults.run,
    "tictactoe": games.tictactoe,
    "generation": generation.run,
    "pong": pong.run,
    "actor-counts": actor_counts.run,
    **SPEED,
    "acting": acting.run,
    "sizing": sizing.run,
    "chaos": chaos.run,
    "soak": soak.run,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
choices = f"{', '.join(BENCHMARKS)}, speed for {len(SPEED)} of them, or a preset"
parser.add_argument("names", nargs="*", metavar="NAME", help=choices)
parser.add_argument("--resume", action="store_true", help="reuse the last comparison's runs")
arguments = parser.parse_args()
names = [
    n for name in arguments.names or BENCHMARKS for n in (SPEED if name == "speed" else [name])
]
if unknown := set(names) - set(BENCHMARKS) - set(learning.SCORES):
    parser.error(f"There is no benchmark {unknown.pop()}. Choose from {choices}.")
if not arguments.resume:
    results.forget()
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # pip has compiled the peers, but not a clone.
if presets := [name for name in names if name in learning.SCORES]:
    learning.run(*presets)
for name in names:
    if name in BENCHMARKS:
        print(f"\n## {name}\n", flush=True)
        BENCHMARKS[name]()
