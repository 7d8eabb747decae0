"""Runs the benchmarks, or those named, one after another, and prints a Markdown table for each."""

import argparse

from benchmarks import (
    acting,
    actor,
    actor_counts,
    chaos,
    defaults,
    games,
    generation,
    learning,
    pong,
    rates,
    replay,
    sizing,
    soak,
    time_to_score,
)

BENCHMARKS = {
    "learning": learning.run,
    "defaults": defaults.run,
    "tictactoe": games.tictactoe,
    "generation": generation.run,
    "pong": pong.run,
    "actor-counts": actor_counts.run,
    "time-to-score": time_to_score.run,
    "rates": rates.run,
    "actor": actor.run,
    "replay": replay.run,
    "acting": acting.run,
    "sizing": sizing.run,
    "chaos": chaos.run,
    "soak": soak.run,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
choices = f"{', '.join(BENCHMARKS)}, or a preset for its row of learning"
parser.add_argument("names", nargs="*", metavar="NAME", help=choices)
names = parser.parse_args().names or list(BENCHMARKS)
if unknown := set(names) - set(BENCHMARKS) - set(learning.SCORES):
    parser.error(f"There is no benchmark {unknown.pop()}. Choose from {choices}.")
if presets := [name for name in names if name in learning.SCORES]:
    learning.run(*presets)
for name in names:
    if name in BENCHMARKS:
        print(f"\n## {name}\n", flush=True)
        BENCHMARKS[name]()
