"""An MkDocs hook that marks tables of prose, whose cells tables.css stacks on a narrow screen."""

import html
import itertools
import re

_LONGEST_SHORT_CELL = 60


def on_page_content(content: str, **_: object) -> str:
    return re.sub(r"<table>.*?</table>", _marked, content, flags=re.DOTALL)


def _marked(match: re.Match[str]) -> str:
    """Stacked cells have no header above them, so each gets its column's name."""
    table = match[0]
    if all(len(cell) <= _LONGEST_SHORT_CELL for cell in _texts("td", table)):
        return table
    columns = itertools.cycle(_texts("th", table))
    table = re.sub("<td", lambda _: f'<td data-column="{html.escape(next(columns))}"', table)
    return table.replace("<table>", "<table data-prose>")


def _texts(tag: str, table: str) -> list[str]:
    cells = re.findall(rf"<{tag}\b[^>]*>(.*?)</{tag}>", table, flags=re.DOTALL)
    return [html.unescape(re.sub("<[^>]+>", "", cell)) for cell in cells]
