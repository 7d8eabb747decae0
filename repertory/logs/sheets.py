"""Reads a CSV file as people and spreadsheets save it."""

import contextlib
import csv
import io
import itertools
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import numpy as np

from repertory.config.columns import ColumnsConfig
from repertory.config.schema import ReplayConfig
from repertory.errors import InputError
from repertory.experience.rows import Array
from repertory.logs.cells import decimal_mark, numbers
from repertory.logs.readers import Select, by_part, columns_in, require_room
from repertory.logs.selection import USUAL_NAMES, folded, named

_SEPARATORS = ",;\t| "
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_MOST_TITLE_LINES = 100
_CHUNK_ROWS = 256
_SUMMARIES = ("total", "totals", "sum", "mean", "average")


@dataclass(frozen=True)
class _Header:
    names: list[str]
    separator: str
    line: int


def read_sheet(
    path: Path, select: Select, replay: ReplayConfig, columns: ColumnsConfig
) -> dict[str, Array]:
    require_room(replay, size=path.stat().st_size)
    text = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=1).best()
    if text is None:
        raise InputError("It is not text. Save it as CSV in UTF-8.")
    data = text.output()
    header = _find_header(data, columns)
    selection = select(header.names)
    _require_few_rows(data, header, replay)
    cells, lines = _read_cells(data, header, columns_in(selection))
    labels = selection.pop("episode", [])  # They may be any text.
    numeric = {name: cells[name] for name in columns_in(selection)}
    mark = columns.decimal or decimal_mark(numeric, lines, header.separator)
    parts = by_part(selection, lambda name: numbers(name, cells[name], lines, mark))
    for name in labels:
        parts["episode"] = np.strings.lower(np.strings.strip(cells[name]))
        if (is_empty := parts["episode"] == "").any():
            raise InputError(f"Line {lines[is_empty][0]}: {name} is empty. Fill it in.")
    return parts


def _find_header(data: bytes, columns: ColumnsConfig) -> _Header:
    """Finds the first row, by any separator, with the most of the names that are looked for."""
    groups = [*named(columns).values(), *USUAL_NAMES.values()]
    wanted = {folded(name) for names in groups for name in names}
    candidates = []
    for separator in _SEPARATORS:
        with contextlib.suppress(InputError):  # By a wrong separator, a cell may be too long.
            for line, row in _rows(data, separator, _MOST_TITLE_LINES):
                candidates.append(_Header([cell.strip() for cell in row], separator, line))
    if not candidates:
        raise InputError("It is empty.")

    def merit(header: _Header) -> tuple[int, bool, int]:
        known = len(wanted.intersection(map(folded, header.names)))
        return known, header.separator != " " and len(header.names) > 1, -header.line

    return max(candidates, key=merit)


def _rows(data: bytes, separator: str, lines: int | None = None) -> Iterator[tuple[int, list[str]]]:
    """Yields the rows that are not empty, each with the number of its last line."""
    file = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline="")
    reader = csv.reader(itertools.islice(file, lines), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if any(map(str.strip, row)):
                yield reader.line_num, row
    except csv.Error as error:
        raise InputError(f"Line {reader.line_num}: {error}. Is a quote left open?") from None


def _require_few_rows(data: bytes, header: _Header, replay: ReplayConfig) -> None:
    """Refuses too many rows. It parses them only if there are too many lines."""
    if max(data.count(b"\n"), data.count(b"\r")) > replay.rows:
        rows = (line for line, _ in _rows(data, header.separator) if line > header.line)
        count = sum(1 for _ in itertools.islice(rows, replay.rows + 1))
        require_room(replay, rows=count, is_all=False)


def _read_cells(
    data: bytes, header: _Header, names: Collection[str]
) -> tuple[dict[str, Array], Array]:
    """Returns the text of these columns, and each row's line number."""
    places = {name: header.names.index(name) for name in names}
    chunks: dict[str, list[Array]] = {name: [] for name in names}
    lines: list[int] = []
    rows = _body(data, header)
    while chunk := list(itertools.islice(rows, _CHUNK_ROWS)):
        lines += [line for line, _ in chunk]
        columns = list(zip(*(row for _, row in chunk), strict=False))
        for name, place in places.items():
            chunks[name].append(np.array(columns[place], np.dtypes.StringDType()))
    if not lines:
        raise InputError(f"It has no rows below its header, which is line {header.line}.")
    return {name: np.concatenate(chunks.pop(name)) for name in names}, np.array(lines)


def _body(data: bytes, header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Yields the rows below the header. One of another width may be misaligned, and is refused."""
    width = max(place for place, name in enumerate(header.names, 1) if name)
    line, row = header.line, [""]
    for next_line, next_row in _rows(data, header.separator):
        if next_line <= header.line:
            continue
        if next_line > line + 1 and any(_holds_rows(cell, header) for cell in next_row):
            raise InputError(f"A quote after line {line} is left open. Close it.")
        line, row = next_line, next_row
        if len(row) < width or any(map(str.strip, row[width:])):
            cure = "Quote numbers that have commas" if len(row) > width else "Complete or remove it"
            raise InputError(
                f"Line {line} has {len(row)} cells, and the header in line {header.line} has "
                f"{width}. {cure}."
            )
        yield line, row
    if any(folded(cell).rstrip(":") in _SUMMARIES for cell in row[:1]):
        raise InputError(f"Line {line} is no step, but the {row[0].strip()}. Remove it.")


def _holds_rows(cell: str, header: _Header) -> bool:
    later_lines = cell.splitlines()[1:]
    return any(text.count(header.separator) >= len(header.names) - 1 for text in later_lines)
