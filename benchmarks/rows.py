"""A benchmark whose rows each have a target, and whose runs are kept so that it can resume."""

import importlib
import time
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks import results
from benchmarks.common import SEEDS
from benchmarks.tables import header, row

VERDICTS = {True: "yes", False: "**no**", None: ""}


@dataclass(frozen=True)
class Trials:
    table: str
    seeds: tuple[int, ...]
    since: float
    """Results that were kept before this time are measured again."""

    def once(self, function, *arguments):
        """`function(*arguments)`, which rows can share and `--resume` reuses. All must fit JSON."""
        name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        return results.remembered(function, *arguments, key=(self.table, name), since=self.since)


@dataclass(frozen=True)
class Result:
    text: str
    """With the figure of every seed."""
    is_met: bool | None = None
    """None for a row that has no target."""


@dataclass(frozen=True)
class Row:
    name: str
    """For `--rows`."""
    title: str
    target: str
    measure: Callable[[Trials], Result]


@dataclass(frozen=True)
class Table:
    name: str
    """That of its package."""
    groups: tuple[str, ...]
    """Modules of the package. Each lists its measures in `ROWS`, and gives their method."""

    def run(self, rows=(), seeds=SEEDS, resume=False):
        """Prints each result beside its target."""
        trials = Trials(self.name, tuple(seeds), since=0 if resume else time.time())
        wanted = self.chosen(rows)
        header("Row", "Measure", "Result", "Target", "Met")
        for each in wanted:
            result = each.measure(trials)
            row(f"`{each.name}`", each.title, result.text, each.target, VERDICTS[result.is_met])

    def chosen(self, names):
        """The rows that have one of these names, or are in a group that has."""
        groups = {
            group: importlib.import_module(f"benchmarks.{self.name}.{group}").ROWS
            for group in self.groups
        }
        known = [*groups, *(each.name for rows in groups.values() for each in rows)]
        if unknown := set(names) - set(known):
            choices = ", ".join(known)
            raise SystemExit(f"{self.name} has no row {unknown.pop()}. Choose from {choices}.")
        return [
            each
            for group, rows in groups.items()
            for each in rows
            if not names or group in names or each.name in names
        ]
