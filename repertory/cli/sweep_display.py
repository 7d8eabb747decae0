"""Shows a sweep: a line for each run that has ended, and the progress of those under way."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from repertory.cli.display import facts, say
from repertory.cli.outcome import outcome
from repertory.errors import RepertoryError
from repertory.experiments.sweeps.sweep import SweepObserver
from repertory.runs.results import Progress, Run
from repertory.system.text import printable

_LINE_SECONDS = 15.0


@contextmanager
def showing_sweep(total: int) -> Iterator[SweepObserver]:
    """Gives a sweep's observer. `total` is how often a run will end, if none is left out."""
    running: dict[str, Progress] = {}
    console = Console()

    def panel() -> Table:
        rows = Table.grid(padding=(0, 2))
        for name, progress in list(running.items()):
            rows.add_row(Text(name), ProgressBar(1, progress.fraction, width=20), _brief(progress))
        return rows

    if not (sys.stdout.isatty() and console.is_interactive):
        yield _observer(running, total, say, is_plain=True)
        return
    with Live(console=console, get_renderable=panel, refresh_per_second=2, transient=True):
        yield _observer(running, total, lambda text: console.print(Text(printable(text))), False)


def _observer(
    running: dict[str, Progress], total: int, tell: Callable[[str], None], is_plain: bool
) -> SweepObserver:
    ended, due = 0, time.monotonic() + _LINE_SECONDS

    def on_progress(name: str, progress: Progress) -> None:
        nonlocal due
        running[name] = progress
        if is_plain and time.monotonic() > due:
            due = time.monotonic() + _LINE_SECONDS
            for each, latest in list(running.items()):
                tell(f"{each}: {latest.fraction:.0%}, {_brief(latest)}")

    def on_end(name: str, run: Run | RepertoryError) -> None:
        nonlocal ended
        ended += 1
        running.pop(name, None)
        how = outcome(run) if isinstance(run, Run) else f"Failed. {run}"
        tell(f"[{ended}/{total}] {name}: {how}")

    return SweepObserver(on_progress, on_end, tell)


def _brief(progress: Progress) -> str:
    texts = facts(progress)
    kind = "return" if progress.evaluation_return is None else "evaluation"
    return f"{texts['steps']} steps, {kind} {texts[kind]}"
