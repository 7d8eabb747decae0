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
    """Draw learning curves. Runs that differ only in their seeds become a mean in a band.

    It draws the return and up to four other measures, in training and in evaluation. For one run it
    adds each agent's return, a generation's scores and the losses. Training curves are averaged
    over 4% of the steps. A band spans the lowest to the highest seed, and ends with the shortest.
    """
    with runs_in(paths, "*.jsonl") as found:
        from repertory.experiments.plots import figure  # Loads matplotlib.

        is_beside = len(paths) == 1 and not url_in(paths[0])
        kind = _USUAL_PLOT if is_beside and not out else PLOT
        out = out or Path(paths[0] if is_beside else "", "plot.png")
        require_output(out, kind, "--out")
        for problem in figure.plot(found, out, weights):
            warn(problem)
    say(f"Wrote {out}")


@contextmanager
def runs_in(
    locations: Sequence[str], *patterns: str, unread: list[str] | None = None
) -> Iterator[list[StoredRun]]:
    """Gives at least one run. Those at URLs have the files that match the `patterns`.

    It warns of those that it cannot read, and adds the warnings to `unread`.
    """
    with ExitStack() as copies:
        folders = [copies.enter_context(fetched(location, *patterns)) for location in locations]
        found, problems = find_runs(folders)
        for problem in problems:
            warn(problem)
        if unread is not None:
            unread += problems
        if not found:
            raise InputError(
                f"No run was found in {', '.join(locations)}. "
                "Name a folder that `repertory train` made."
            )
        yield found
