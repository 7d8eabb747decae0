"""The table of `repertory runs`."""

from collections.abc import Sequence

from rich.cells import cell_len

from repertory.cli.display import duration, score
from repertory.errors import InputError
from repertory.runs.listing import StoredRun, state_of
from repertory.system.text import one_line

_HEADINGS = ("folder", "environment", "algorithm", "seed", "steps", "score", "status", "time")
_NUMBERS = ("seed", "steps", "score", "time")
_CUT = "* Episodes were cut at evaluation.max_episode_steps."


def table(runs: Sequence[StoredRun]) -> tuple[list[str], list[str]]:
    """The lines, and what could not be read. Nothing is cut to fit, so a folder can be copied."""
    rows: list[Sequence[str]] = [_HEADINGS]
    problems, notes = [], list[str]()
    for run in runs:
        try:
            now = state_of(run.folder)
        except InputError as error:
            problems.append(str(error))
            rest = ["-", "-", "damaged", "-"]
        else:
            steps, time = f"{now.env_steps:,.0f}", duration(now.wall_seconds)
            rest = [steps, score(now.best_return) + "*" * now.is_cut, now.status, time]
            notes = [_CUT] if now.is_cut else notes
        cells = [
            run.folder.location,
            run.env_name,
            run.algo_name,
            run.config.get("seed", "-"),
            *rest,
        ]
        rows.append([one_line(str(cell)) for cell in cells])
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(_padded, row, widths, _HEADINGS)) for row in rows] + notes, problems


def _padded(cell: str, width: int, heading: str) -> str:
    padding = " " * (width - cell_len(cell))
    return padding + cell if heading in _NUMBERS else cell + padding
