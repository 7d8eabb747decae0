"""The command `repertory plot`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option

from repertory.cli.display import say, warn
from repertory.errors import InputError
from repertory.runs.fetching import fetched
from repertory.runs.listing import StoredRun, find_runs
from repertory.service import options
from repertory.system.outputs import PLOT, Output, marked, require_output
from repertory.system.urls import url_in

_USUAL_PLOT = Output(PLOT.name, marked("matplotlib.org"))
"""A run's own plot.png need not say which command drew it."""


def plot(
    paths: options.Folders,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A .png, .svg or .pdf. Default: plot.png, in DIR if there is only one.",
        ),
    ] = None,
    weights: Annotated[bool, Option("--weights", help="Also how far the weights move.")] = False,
) -> None:
    """Draw learning curves. Runs that differ only in their seeds become a mean in a band."""
    with runs_in(paths, "*.jsonl") as found:
        from repertory.experiments.plots import (
            figure,
        )  # Loads matplotlib, which the other commands do without.

        is_beside = len(paths) == 1 and not url_in(paths[0])
        kind = _USUAL_PLOT if is_beside and not out else PLOT
        out = out or Path(paths[0] if is_beside else "", "plot.png")
        require_output(out, kind, "--out")
        for problem in figure.plot(found, out, weights):
            warn(problem)
    say(f"Wrote {out}")


@contextmanager
def runs_in(locations: Sequence[str], *patterns: str) -> Iterator[list[StoredRun]]:
    """At least one. Of those at URLs, it has the files that match the `patterns`."""
    with ExitStack() as copies:
        found, problems = find_runs(
            [copies.enter_context(fetched(x, *patterns)) for x in locations]
        )
        for problem in problems:
            warn(problem)
        if not found:
            raise InputError(
                f"No run was found in {', '.join(locations)}. "
                "Name a folder that `repertory train` made."
            )
        yield found
