"""What a group of this benchmark is made of.

A group is a module that lists its measures in `ROWS`, lays out their runs' scores in `SHEET`, and
gives their method in its docstring.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from benchmarks.common import SEEDS
from benchmarks.rows import Result


def no_keys(seed):
    return {}


@dataclass(frozen=True, eq=False)
class Job:
    """One `repertory train`, to be run with each of its seeds."""

    name: str
    """For `--rows`. A run's result is NAME-SEED.json."""
    keys: Mapping
    """The environment, the algorithm and the budget. A result with others does not count."""
    seeds: tuple[int, ...] = SEEDS
    preset: str | None = None
    measure: str = "mean_return"
    """The score's dotted name, in what `repertory evaluate --json` prints."""
    published: Mapping[str, float] = field(default_factory=dict)
    """Others' scores, by their source."""
    setup: Callable[[int], Mapping] = no_keys
    """Given the seed, more keys that only this machine knows, such as the path of a log that it
    makes. It has the run's core, and its time does not count as the run's."""
    quick_setup: Callable[[int], Mapping] | None = None
    """Stands in for a costly `setup` where a result is only checked for staleness."""
    scoring: tuple[str, ...] = ()
    """More flags for `repertory evaluate`."""

    @property
    def lean_keys(self):
        """Without evaluations, unless it asks for them. They change nothing that is learned."""
        return {"evaluation.episodes": 0, **self.keys}


Found = Mapping[Job, list[dict]]
"""Each job's results, in the order of its seeds. See `training.measured` for what one holds."""


@dataclass(frozen=True)
class Row:
    name: str
    """For `--rows`."""
    title: str
    target: str
    jobs: Sequence[Job]
    judge: Callable[[Found], Result] | None = None
    """It is asked only once all of the jobs' runs are there. Without it, they are only listed."""


@dataclass(frozen=True)
class Sheet:
    """A table of the page."""

    heading: str
    header: Sequence[str]
    lines: Sequence[Sequence[str | Job | Callable[[Found], str]]]
    """A job stands for the score of each of its seeds. A function must allow for missing runs."""
    note: str = ""
    """The paragraph above it."""
    picture: str | None = None
    """The name of a picture of curves."""
    panels: Mapping[str, Sequence[Job]] = field(default_factory=dict)
    """That picture's panels, by their titles."""


def scores(results):
    return [result["score"] for result in results]


def figure(value):
    decimals = 0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2
    return f"{value:,.{decimals}f}"


def published(job):
    return "; ".join(f"{source} {score:,}" for source, score in job.published.items())
