"""Shows a run's progress: in place on a terminal, and as plain lines elsewhere."""

import ctypes
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.progress import BarColumn, TimeElapsedColumn
from rich.progress import Progress as Bars
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from repertory.config.measures import (
    CORRECTED_SHARE,
    RETURN,
    SUCCESS_KEY,
    UNAIDED_EPISODES,
    UNAIDED_RETURN,
)
from repertory.deploy.local.supervisor import Observer
from repertory.runs.results import Progress
from repertory.system.text import one_line, printable

_LINE_SECONDS = 5.0
_MAX_NAMES = 8


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def score(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"


def with_interval(mean: float | None, half_width: float | None) -> str:
    return score(mean) + ("" if half_width is None else f" +/- {score(half_width)}")


def score_notes(success_rate: float | None = None, failed: int = 0, cut: int = 0) -> str:
    """Returns the remarks that follow a score, given its numbers of failed and cut episodes."""
    notes = "" if success_rate is None else f" ({success_rate:.0%} success)"
    if failed:
        notes += f" ({failed:,} failed)"
    if cut:
        notes += " (episodes cut at evaluation.max_episode_steps)"
    return notes


def help_note(measures: Mapping[str, Any]) -> str:
    """Returns the remark that follows a score which an operator or a filter may have helped."""
    if (share := measures.get(CORRECTED_SHARE)) is None:
        return ""
    if not share:
        return " (0% of steps corrected)"
    alone = "no episode"
    if episodes := int(measures.get(UNAIDED_EPISODES, 0)):
        alone = f"return {score(measures[UNAIDED_RETURN])} in {counted(episodes, 'episode')}"
    return f" ({percent(share)} of steps corrected, {alone} without help)"


def percent(share: float) -> str:
    """A small share is not rounded to nothing."""
    return f"{100 * share:.1g}%" if 0 < share < 0.01 else f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def own_numbers(info: Mapping[str, float]) -> str:
    return named_scores({key: value for key, value in info.items() if key != SUCCESS_KEY})


def facts(progress: Progress) -> dict[str, str]:
    rate = progress.steps_per_second
    evaluation_notes = score_notes(
        progress.evaluation_success_rate, progress.failed_episodes, progress.cut_episodes
    )
    evaluation_notes += help_note(progress.evaluation_measures)
    training_notes = score_notes(progress.success_rate) + help_note(progress.measures)
    ratio = progress.updates_per_step if progress.spare_updates else None
    baseline = progress.controller_measures.get(RETURN)
    return {
        **({"stage": str(progress.stage)} if progress.stage else {}),
        "steps": f"{progress.steps_taken:,}",
        "steps/s": f"{rate:.2f}" if 0 < rate < 10 else f"{rate:,.0f}",
        **({} if ratio is None else {"updates/step": f"{ratio:.3g}"}),
        "time left": "-" if progress.seconds_left is None else duration(progress.seconds_left),
        "return": score(progress.mean_return) + training_notes,
        "evaluation": score(progress.evaluation_return) + evaluation_notes,
        **({} if baseline is None else {"controller": score(baseline)}),
        "limited by": progress.bottleneck or "-",
    }


def named_scores(returns: Mapping[str, float]) -> str:
    parts = [f"{one_line(name)} {score(value)}" for name, value in returns.items()]
    if len(parts) > _MAX_NAMES:
        parts[_MAX_NAMES:] = [f"and {len(parts) - _MAX_NAMES} more"]
    return ", ".join(parts)


@contextmanager
def showing() -> Iterator[Observer]:
    console = Console()
    if not (sys.stdout.isatty() and console.is_interactive):
        yield _plain()
        return
    starting = Spinner("dots", "Starting")
    with Live(starting, console=console, refresh_per_second=4, transient=True) as live:
        yield Observer(
            on_progress=lambda progress: live.update(_panel(progress)),
            on_notice=lambda text: console.print(Text(printable(text))),
            on_warning=lambda text: console.print(Text(printable(text), "yellow")),
        )


@contextmanager
def counting(episodes: int) -> Iterator[Callable[[int], None]]:
    """Shows a bar on a terminal's standard error, and gives a function that sets its count."""
    console = Console(stderr=True)
    if not (sys.stderr.isatty() and console.is_interactive):
        yield lambda _: None
        return
    count = "{task.completed:,} of {task.total:,} episodes,"
    with Bars(BarColumn(), count, TimeElapsedColumn(), console=console, transient=True) as bar:
        task = bar.add_task("", total=episodes)
        yield lambda over: bar.update(task, completed=over)


@contextmanager
def output_to_stderr() -> Iterator[TextIO]:
    """Keeps what an environment prints, even from C, out of our result. Gives the real stdout."""
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "w") as stdout:
        os.dup2(2, 1)
        try:
            yield stdout
        finally:
            sys.stdout.flush()
            ctypes.CDLL(None).fflush(None)
            os.dup2(stdout.fileno(), 1)


def _panel(progress: Progress) -> Group:
    bar = Table.grid(padding=(0, 1))
    bar.add_row(ProgressBar(1, progress.fraction, width=60), f"{progress.fraction:4.0%}")
    table = Table(box=None, header_style="dim", padding=(0, 2, 0, 0))
    values = facts(progress)
    for name in values:
        table.add_column(name, min_width=8)
    table.add_row(*values.values(), style="bold")
    parts = map(Text, filter(None, [named_scores(progress.returns), own_numbers(progress.info)]))
    return Group(Text(), bar, table, *parts)


def _plain() -> Observer:
    due = 0.0

    def on_progress(progress: Progress) -> None:
        nonlocal due
        if progress.steps_per_second and time.monotonic() >= due:
            due = time.monotonic() + _LINE_SECONDS
            parts = [f"{name} {value}" for name, value in facts(progress).items()]
            parts += [named_scores(progress.returns), own_numbers(progress.info)]
            say(" | ".join(filter(None, parts)))

    return Observer(on_progress, say, say)


def say(text: str) -> None:
    print(printable(text), flush=True)


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
