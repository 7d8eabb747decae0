"""Runs the benchmarks, or those named, one after another, and prints a Markdown table for each."""

import argparse
import inspect
import os

from benchmarks import (
    accelerators,
    acting,
    actor,
    actor_counts,
    chaos,
    compilers,
    games,
    generation,
    learning,
    pong,
    population,
    precision,
    replay,
    results,
    sizing,
    slow,
    slow_learning,
    slow_score,
    soak,
    sparse,
    start,
    steps_to_score,
    time_to_score,
    updates,
    waiting,
)
from benchmarks.defaults import command as defaults
from benchmarks.rows import Table
from benchmarks.systems import PEERS

SPEED = {
    "speed": Table("speed", ("rates", "first_minute", "device")).run,
    "time-to-score": time_to_score.run,
    "precision": precision.run,
    "steps-to-score": steps_to_score.run,
    "start": start.run,
    "actor": actor.run,
    "waiting": waiting.run,
    "replay": replay.run,
    "updates": updates.run,
    "compilers": compilers.run,
    "accelerators": accelerators.run,
}
SLOW = {
    "slow": slow.run,
    "slow-score": slow_score.run,
    "slow-half": slow_learning.halves,
    "highway": slow_learning.highway,
}
BENCHMARKS = {
    "learning": learning.run,
    "defaults": defaults.run,
    "population": population.run,
    "sparse": sparse.run,
    "tictactoe": games.tictactoe,
    "generation": generation.run,
    "pong": pong.run,
    "actor-counts": actor_counts.run,
    **SPEED,
    **SLOW,
    "acting": acting.run,
    "fleet": Table("fleet", ("learning", "copies", "weights", "joining", "partition")).run,
    "plants": Table("plants", ("optimum", "tank", "tank_limit", "traffic")).run,
    "devices": Table("devices", ("link", "corrections")).run,
    "sizing": sizing.run,
    "chaos": chaos.run,
    "soak": soak.run,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
choices = f"{', '.join(BENCHMARKS)}, or a preset"
parser.add_argument("names", nargs="*", metavar="NAME", help=choices)
parser.add_argument("--resume", action="store_true", help="reuse the last comparison's runs")
option = parser.add_argument_group("options of some benchmarks").add_argument
option(
    "--rows",
    nargs="+",
    help="defaults, fleet, devices, speed, sparse, slow, updates, compilers, precision: which",
)
option("--systems", nargs="+", help="slow-score, time-to-score: which, such as sb3 or sbx")
option(
    "--seeds",
    nargs="+",
    type=int,
    help="defaults, fleet, plants, devices, speed, sparse, population, slow-score, slow-half, "
    "highway",
)
option("--draw", action="store_true", help="defaults: run nothing, and draw its part of the docs")
option(
    "--together", type=int, help="defaults, slow, slow-score: how many runs may share the machine"
)
option("--limit", type=float, help="slow-score: the seconds after which a run is stopped")
option("--balanced-ms", type=float, help="slow-score: the mean step time of the balanced run")
option("--seconds", type=float, help="highway: how long it runs")
option("--faults", type=int, help="chaos: how many each run gets")
option("--runs", nargs="+", choices=chaos.RUNS, help="chaos: which runs")
arguments = parser.parse_args()
names = arguments.names or list(BENCHMARKS)
if unknown := set(names) - set(BENCHMARKS) - set(learning.SCORES):
    parser.error(f"There is no benchmark {unknown.pop()}. Choose from {choices}.")
# Results for slow simulators come from several commands, each of which forgets only what it redoes.
for system in () if arguments.resume else ("repertory", *(peer.name for peer in PEERS)):
    results.forget(system)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # pip has compiled the peers, but not a clone.
if presets := [name for name in names if name in learning.SCORES]:
    learning.run(*presets)
for name in names:
    if name in BENCHMARKS:
        print(f"\n## {name}\n", flush=True)
        taken = inspect.signature(BENCHMARKS[name]).parameters
        given = {k: v for k, v in vars(arguments).items() if k in taken and v is not None}
        BENCHMARKS[name](**given)
