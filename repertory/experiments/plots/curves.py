"""Values against environment steps, and the arithmetic on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from repertory.experience.rows import Array

_MAX_POINTS = 1_000


@dataclass(frozen=True)
class Curve:
    steps: Array
    """At least one step, in ascending order."""
    values: Array


@dataclass(frozen=True)
class Band:
    steps: Array
    mean: Array
    low: Array
    high: Array


def smoothed(curve: Curve, share: float) -> Curve:
    """Returns the centred moving average over a `share` of the curve's steps.

    A window of so many episodes would lag, and the more so the longer they get.
    """
    steps = thinned(np.unique(curve.steps))
    reach = share * curve.steps[-1] / 2
    first = np.searchsorted(curve.steps, steps - reach, "left")
    last = np.searchsorted(curve.steps, steps + reach, "right")
    totals = np.concatenate([[0.0], np.cumsum(curve.values)])
    return Curve(steps, (totals[last] - totals[first]) / (last - first))


def band(curves: Sequence[Curve]) -> Band:
    """Returns the mean and the range, over the steps that all curves cover, which may be none.

    Going on with those that are left would show a jump wherever one ends.
    """
    start, end = max(c.steps[0] for c in curves), min(c.steps[-1] for c in curves)
    steps = np.unique(np.concatenate([curve.steps for curve in curves]))
    steps = thinned(steps[(start <= steps) & (steps <= end)])
    values = np.array([np.interp(steps, curve.steps, curve.values) for curve in curves])
    return Band(steps, values.mean(0), values.min(0), values.max(0))


def combined(distances: Sequence[Curve]) -> Curve:
    """Returns the L2 distance of all layers together, from those of each."""
    steps = np.unique(np.concatenate([curve.steps for curve in distances]))
    values = [np.interp(steps, curve.steps, curve.values) for curve in distances]
    return Curve(steps, np.linalg.norm(values, axis=0))


def thinned(values: Array, most: int = _MAX_POINTS) -> Array:
    """Picks evenly spaced elements, with the first and the last among them."""
    if len(values) <= most:
        return values
    picked: Array = values[np.linspace(0, len(values) - 1, most).round().astype(int)]
    return picked
