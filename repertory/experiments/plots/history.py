"""Reads a run's records as curves, leaving out the stretches that a crash undid."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from repertory.config.measures import CONTROLLER, by_measure
from repertory.experience.rows import Array
from repertory.experiments.plots.curves import Curve
from repertory.runs.folder import RunFolder
from repertory.runs.listing import number, read_lines

History: TypeAlias = dict[str, dict[str, Curve]]
"""Curves by source and name. The sources are `episodes`, each kind of line in metrics.jsonl, and
`from_initial` and `from_previous`, whose names are layers. A game adds `training agents`,
`evaluation teams` and so on. `measures` has those of evaluations, `controller` the controller's,
and `scenario NAME` and `controller scenario NAME` those of one scenario."""

SCENARIO = "scenario "

_PLACE = ("kind", "epoch", "env_steps", "updates", "wall_seconds")


def read_history(folder: RunFolder) -> History:
    # Packed, because a long run has millions of episodes.
    points: defaultdict[tuple[str, str], array[float]] = defaultdict(lambda: array("d"))
    starts: dict[float, float] = {}
    for source, line, values in _records(folder):
        epoch, steps = number(line.get("epoch")) or 0, number(line.get("env_steps"))
        if steps is None or steps < 0:
            continue
        epoch, steps = float(epoch), float(steps)  # NumPy takes no integer beyond 64 bits.
        starts[epoch] = min(steps, starts.get(epoch, math.inf))
        for name, value in values.items():
            if number(value) is not None:
                points[source, name].extend((epoch, steps, value))
    history: History = defaultdict(dict)
    for (source, name), packed in points.items():
        epochs, steps_, values_ = np.frombuffer(packed).reshape(-1, 3).T
        if len(kept := _surviving(epochs, steps_, starts)):
            history[source][name] = Curve(steps_[kept], values_[kept])
    return history


def _records(folder: RunFolder) -> Iterator[tuple[str, dict[str, Any], Mapping[str, Any]]]:
    """Yields each source's name with a line, and the values that the line has for it."""
    for line in read_lines(folder.episodes):
        yield "episodes", line, {"return": line.get("return")}
    for line in read_lines(folder.metrics):
        kind = str(line.get("kind"))
        yield kind, line, {key: value for key, value in line.items() if key not in _PLACE}
        for group in ("teams", "agents"):
            yield f"{kind} {group}", line, _mapping(line.get(group))
        for source in ("from_initial", "from_previous"):
            yield source, line, _mapping(line.get(source))
        if kind == "evaluation":
            yield "measures", line, by_measure(line)
            yield CONTROLLER, line, by_measure(_mapping(line.get(CONTROLLER)))
            for name, result in _mapping(line.get("scenarios")).items():
                yield SCENARIO + name, line, by_measure(_mapping(result))
                rival = _mapping(_mapping(result).get(CONTROLLER))
                yield f"{CONTROLLER} {SCENARIO}{name}", line, by_measure(rival)


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _surviving(epochs: Array, steps: Array, starts: Mapping[float, float]) -> Array:
    """Returns the indices, by step, of the points that no later epoch went back on."""
    undone = np.zeros(len(steps), np.bool_)
    for epoch, start in starts.items():
        # What was recorded at the very step that it went back to stands, unless it is repeated.
        is_repeated = ((epochs == epoch) & (steps == start)).any()
        undone |= (epochs < epoch) & (steps >= start if is_repeated else steps > start)
    kept = np.flatnonzero(~undone)
    return kept[np.argsort(steps[kept], kind="stable")]
