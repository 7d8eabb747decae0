"""Shows a run's progress: in place on a terminal, and as plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from repertory.config.measures import SUCCESS_KEY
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


def failure_note(episodes: int) -> str:
    """To follow a score."""
    return f" ({episodes:,} failed)" if episodes else ""


def cut_note(episodes: int) -> str:
    """To follow a score."""
    return " (episodes cut at evaluation.max_episode_steps)" if episodes else ""


def success_note(rate: float | None) -> str:
    """To follow a score."""
    return "" if rate is None else f" ({rate:.0%} success)"


def own_numbers(info: Mapping[str, float]) -> str:
    return named_scores({key: value for key, value in info.items() if key != SUCCESS_KEY})


def facts(progress: Progress) -> dict[str, str]:
    return {
        **({"stage": str(progress.stage)} if progress.stage else {}),
        "steps": f"{progress.steps_taken:,}",
        "steps/s": f"{progress.steps_per_second:,.0f}",
        "time left": "-" if progress.seconds_left is None else duration(progress.seconds_left),
        "return": score(progress.mean_return) + success_note(progress.success_rate),
        "evaluation": score(progress.evaluation_return)
        + success_note(progress.evaluation_success_rate)
        + failure_note(progress.failed_episodes)
        + cut_note(progress.cut_episodes),
        "limited by": progress.bottleneck or "-",
    }


def named_scores(returns: Mapping[str, float]) -> str:
    shown = [f"{one_line(name)} {score(value)}" for name, value in returns.items()]
    more = [f"and {len(shown) - _MAX_NAMES} more"] * (len(shown) > _MAX_NAMES)
    return ", ".join(shown[:_MAX_NAMES] + more)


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
    """A bar on standard error, if that is a terminal. Tell it how many episodes are over."""
    console = Console(stderr=True)
    if not (sys.stderr.isatty() and console.is_interactive):
        yield lambda _: None
        return
    began, over = time.monotonic(), 0

    def on_step(count: int) -> None:
        nonlocal over
        over = count

    def bar() -> Table:
        row = Table.grid(padding=(0, 1))
        text = f"{over:,} of {episodes:,} episodes, {duration(time.monotonic() - began)}"
        row.add_row(ProgressBar(episodes, over, width=40), text)
        return row

    with Live(console=console, get_renderable=bar, refresh_per_second=4, transient=True):
        yield on_step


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
