"""Turns the cells of a spreadsheet into numbers, whichever decimal mark they have."""

import functools
import re
from collections.abc import Mapping

import numpy as np

from repertory.errors import InputError
from repertory.experience.rows import Array
from repertory.logs.flags import as_number

_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = re.compile(r"[-+\u2212]?[\d\s.,'\u2019]+([eE][-+]?\d+)?")
_EITHER_WAY = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([\s'\u2019{other}]\d{{3}})+(\{mark}\d*)?")
    for mark, other in _OTHER_MARK.items()
}


def decimal_mark(columns: Mapping[str, Array], lines: Array, separator: str) -> str:
    """Returns the decimal mark of the first number that can be read in only one way."""
    doubtful = None
    for name, cells in columns.items():
        has_mark = (np.strings.find(cells, ".") >= 0) | (np.strings.find(cells, ",") >= 0)
        for row in np.flatnonzero(has_mark):
            cell = cells[row].strip()
            if not _NUMBER.fullmatch(cell):
                continue
            last = max(".,", key=cell.rfind)
            if not _EITHER_WAY.fullmatch(cell):
                return last if cell.count(last) == 1 else _OTHER_MARK[last]
            if last == "," or separator != ",":  # Between commas, a point is a decimal point.
                doubtful = doubtful or f"Line {lines[row]}: {name} is {cell}"
    if doubtful:
        raise InputError(
            f"{doubtful}, which has either decimals or thousands. Set columns.decimal to the "
            'decimal mark, "." or ",".'
        )
    return "."


def numbers(name: str, cells: Array, lines: Array, mark: str) -> Array:
    """Returns a column's cells as float64. True and false are 1 and 0."""
    values = _plain_numbers(cells, mark)
    if values is None:
        read = functools.lru_cache(functools.partial(_number, mark=mark))
        values = np.fromiter(map(read, cells), np.float64, len(cells))
    if not np.isfinite(values).all():
        row = np.isfinite(values).argmin()
        place, cell = f"Line {lines[row]}: {name}", cells[row].strip()
        if not cell:
            raise InputError(f"{place} is empty. Fill it in.")
        marked = f' with the decimal mark "{mark}"' if _OTHER_MARK[mark] in cell else ""
        raise InputError(f"{place} is {cell!r:.40}, which is no finite number{marked}. Correct it.")
    return values


def _plain_numbers(cells: Array, mark: str) -> Array | None:
    """Converts all cells at once, which is many times quicker, or returns None if it cannot."""
    if mark == ",":
        if (np.strings.find(cells, ".") >= 0).any():
            return None
        cells = np.strings.replace(cells, ",", ".")
    try:
        return cells.astype(np.float64)
    except ValueError:
        return None


def _number(cell: str, mark: str) -> float:
    """Returns NaN for a cell that is no number."""
    cell = cell.strip().lower().replace("\u2212", "-")
    if _GROUPED[mark].fullmatch(cell):
        cell = re.sub(rf"[^-\d{mark}]", "", cell)
    if _OTHER_MARK[mark] in cell:
        return np.nan
    return as_number(cell.replace(mark, "."))
