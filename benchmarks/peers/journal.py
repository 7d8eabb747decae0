"""What each peer's script is told to do, and how it reports. It runs in the peer's environment."""

import json
import os
import time
from pathlib import Path

import numpy as np

JOB = json.loads(os.environ["BENCHMARK_JOB"])
_FOLDER = Path(JOB["folder"])
_saved_at = 0


def note(steps, network):
    """Called after each update. `network()` gives the arguments of `_save`, if a save is due."""
    global _saved_at
    line = {"steps": int(steps), "path": None}
    if JOB["every"] and steps // JOB["every"] > _saved_at // JOB["every"]:
        _saved_at, line["path"] = steps, str(_FOLDER / f"{steps}.npz")
        _save(line["path"], *network())
    with (_FOLDER / "lines").open("a") as file:
        print(json.dumps(line | {"time": time.time()}), file=file)


def _save(path, modules, activation, normalizer=None):
    """The affine layers in order, as modules or arrays, and the inputs' (mean, deviation, clip)."""
    arrays = modules
    if not isinstance(modules[0], np.ndarray):
        arrays = [p.detach().numpy() for module in modules for p in module.parameters()]
    named = dict(zip(("mean", "deviation", "clip"), normalizer or (0, 1, np.inf), strict=True))
    np.savez(path, *arrays, activation=activation.lower(), **named)
