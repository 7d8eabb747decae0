"""Runs the benchmarks, or those named, one after another, and prints a Markdown table for each."""

import argparse

from benchmarks import actor, learning, rates, replay, time_to_score

BENCHMARKS = {
    "learning": learning.run,
    "time-to-score": time_to_score.run,
    "rates": rates.run,
    "actor": actor.run,
    "replay": replay.run,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
names = parser.parse_args().names or list(BENCHMARKS)
if unknown := set(names) - set(BENCHMARKS):
    parser.error(f"There is no benchmark {unknown.pop()}. Choose from {', '.join(BENCHMARKS)}.")
for name in names:
    print(f"\n## {name}\n", flush=True)
    BENCHMARKS[name]()
