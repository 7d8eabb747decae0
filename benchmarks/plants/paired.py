"""Trains through the command line, and compares the result with a controller on shared seeds."""

import importlib.util
import json
import subprocess
import time
from pathlib import Path

import psutil

from benchmarks.common import (
    assignments,
    cpu_seconds,
    evaluation,
    json_lines,
    scratch,
    train_command,
)

EPISODES = 30
"""Their seeds count from 0."""


def require(module, packages):
    if not importlib.util.find_spec(module):
        raise SystemExit(f"This row needs {module}. Run: pip install {packages}")


def code(name):
    """The reference to `file.py:Name` in this package."""
    return str(Path(__file__).parent / name)


def trained(settings, seed, checkpoints=("best",), episodes=EPISODES):
    """A run with these dotted keys and no others. It suits `Trials.once`.

    Each of the `checkpoints` gets what `repertory evaluate --json` finds for it, which has the
    paired differences under `against_controller` if the keys name a controller. `evaluations` are
    the run's own, as in its metrics.
    """
    with scratch() as out:
        started, cpu_before = time.monotonic(), cpu_seconds(psutil.Process())
        subprocess.run(
            train_command(None, out, seed, settings), check=True, stdout=subprocess.DEVNULL
        )
        lines = json_lines(out / "metrics.jsonl")
        run = {
            "minutes": (time.monotonic() - started) / 60,
            "cpu_minutes": (cpu_seconds(psutil.Process()) - cpu_before) / 60,
            "summary": json.loads((out / "summary.json").read_text()),
            "evaluations": [line for line in lines if line["kind"] == "evaluation"],
        }
        for name in checkpoints:
            run[name] = evaluation(out, f"--episodes={episodes}", f"--checkpoint={name}")
    return run


def controlled(settings):
    """What `repertory evaluate --json` finds for the controller of these keys, on those seeds."""
    with scratch() as folder:
        config = folder / "plant.yaml"
        config.write_text(json.dumps({"env": settings["env.id"]}))
        return evaluation(config, f"--episodes={EPISODES}", *assignments(settings))


def interval(difference, digits=3):
    """An entry of `against_controller`, as text."""
    return f"{difference['mean']:+.{digits}f} ± {difference['ci95']:.{digits}f}"
