"""Fills in the page. Everything is escaped, and its policy lets a browser run and fetch nothing."""

import base64
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from repertory.cli.display import counted, duration
from repertory.cli.report import records
from repertory.cli.report.board import Estimate
from repertory.cli.report.chapters import MAX_DRAWN, Task
from repertory.config.draft import Draft
from repertory.config.secrets import HIDDEN, without_credentials
from repertory.experiments.plots import tiles
from repertory.system.outputs import REPORT_MARK
from repertory.system.text import printable

_REACH = 46
"""How far a drawn interval extends from the middle of its scale, in percent of that."""


def page(tasks: Sequence[Task], unread: Sequence[str], keys: Draft) -> str:
    """`unread` says which runs could not be read, and `keys` what the command line changed."""
    chapters = [chapter for task in tasks for chapter in task.chapters]
    runs = [finding.run for chapter in chapters for finding in chapter.findings]
    secrets = records.secrets_in([keys, *(run.folder.stored_draft() for run in runs)])
    changes = records.assignments(keys)

    def shown(value: object) -> object:
        if isinstance(value, Markup):
            return value
        text = str(value)
        for secret in secrets:
            text = text.replace(secret, HIDDEN)
        return printable(without_credentials(text))

    templates = Environment(
        loader=PackageLoader("repertory.cli.report"),
        autoescape=True,
        finalize=shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "counted": counted,
        "duration": duration,
        "grouped": "{:,.0f}".format,
        "as_url": _as_url,
        "on_scale": _on_scale,
        "colour": tiles.colour_of,
    }
    templates.globals.update(records=records, max_drawn=MAX_DRAWN, changes=changes)
    return templates.get_template("page.html").render(
        tasks=tasks,
        chapters=chapters,
        run_count=len(runs),
        unread=unread,
        mark=REPORT_MARK,
        version=version("repertory"),
        time=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    )


def _as_url(svg: bytes) -> Markup:
    return Markup("data:image/svg+xml;base64,") + base64.b64encode(svg).decode()


def _on_scale(gap: Estimate) -> list[str]:
    """The places of an interval's lower end, its mean and its upper end, with 0 in the middle."""
    width = gap.ci95 or 0
    unit = _REACH / (abs(gap.mean) + width or 1)
    return [f"{50 + unit * (gap.mean + side * width):.1f}%" for side in (-1, 0, 1)]
