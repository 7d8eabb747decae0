"""Reads flags and masks, which logs keep as booleans, numbers or words."""

from typing import Any

import numpy as np

from repertory.errors import InputError
from repertory.experience.rows import Array

# With the words that spreadsheets write in the commonest other languages.
_YES = ("true", "t", "yes", "y", "on", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar")
_NO = ("false", "f", "no", "n", "off", "falsch", "faux", "falso", "onwaar")
_WORDS = dict.fromkeys(_YES, 1.0) | dict.fromkeys(_NO, 0.0)


def as_flags(name: str, values: Any) -> Array:
    numbers = _as_numbers(values)
    _require(name, values, (numbers == 0) | (numbers == 1), "true, false, 1 or 0")
    return np.asarray(numbers == 1)


def as_masks(name: str, values: Any) -> Array:
    """Returns booleans. A mask for adding to logits, in which 0 means legal, is refused."""
    numbers = _as_numbers(values)
    _require(name, values, numbers >= 0, "true or 1 for a legal action, and false or 0 otherwise")
    return np.asarray(numbers > 0)


def _as_numbers(values: Any) -> Array:
    """Gives NaN for whatever is neither a number nor one of the `_WORDS`."""
    array = np.asarray(values)
    if array.dtype.kind in "biuf":
        return array
    words, places = np.unique(array.astype(str), return_inverse=True)
    return np.asarray(np.array([as_number(word) for word in words])[places]).reshape(array.shape)


def as_number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return _WORDS.get(word.strip().lower(), np.nan)


def _require(name: str, values: Any, is_valid: Array, wanted: str) -> None:
    if not np.all(is_valid):
        place = tuple(np.argwhere(~np.atleast_1d(is_valid))[0])
        value = np.atleast_1d(values).astype(object)[place]
        raise InputError(f"{name} is {value!r:.40} at step {place[0]}, and must be {wanted}.")
