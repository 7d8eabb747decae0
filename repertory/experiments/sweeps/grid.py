"""A grid trains every combination of the values, with each seed."""

import itertools
import math
from collections.abc import Sequence

from repertory.errors import InputError
from repertory.experiments.sweeps.space import Point, Range, Space, name_of
from repertory.experiments.sweeps.sweep import Sweep

MAX_RUNS = 10_000


def grid_of(space: Space, seeds: Sequence[int]) -> list[tuple[str, Point, int]]:
    """Lists each run's name, point and seed. All points get one seed before any gets two."""
    for key, axis in space.items():
        if isinstance(axis, Range):
            raise InputError(f"--over {key} is a range. List its values, or add --search N.")
    if (count := len(seeds) * math.prod(len(axis.values) for axis in space.values())) > MAX_RUNS:
        raise InputError(f"The grid has {count:,} runs, and may have {MAX_RUNS:,}. Use --search N.")
    combinations = itertools.product(*(axis.values for axis in space.values()))
    points = [dict(zip(space, values, strict=True)) for values in combinations]
    return [(f"{name_of(p)},seed={seed}".lstrip(","), p, seed) for seed in seeds for p in points]


def run_grid(sweep: Sweep, space: Space, seeds: Sequence[int]) -> None:
    runs = grid_of(space, seeds)
    sweep.check([point for _, point, seed in runs if seed == seeds[0]])
    sweep.folder.save()
    sweep.each(lambda run: sweep.train(*run), runs)


def corners(space: Space) -> list[Point]:
    """Returns the first point, and its variants with each other listed value or end of a range."""
    first = {key: axis.values[0] for key, axis in space.items()}
    return [first, *(first | {key: v} for key, axis in space.items() for v in axis.values[1:])]
