"""The limits on a config's values, past which checking or saving them would take without end."""

from typing import Any

from repertory.errors import InputError
from repertory.system.text import encodable, shortened

MAX_DEPTH = 64
MAX_DIGITS = 1_000
MAX_VALUES = 100_000
_MAX_CHARACTERS = 2**24
_TOO_LARGE = 10**MAX_DIGITS


class SizeLimit:
    """Counts values as they are met, so one that YAML's aliases repeat counts each time."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._values = self._characters = 0

    def take(self, depth: int, characters: int = 0) -> None:
        self._values += 1
        self._characters += characters
        if depth > MAX_DEPTH:
            raise too_deep(self._source)
        if self._values > MAX_VALUES or self._characters > _MAX_CHARACTERS:
            raise InputError(
                f"{self._source} expands to more than {MAX_VALUES:,} values or "
                f"{_MAX_CHARACTERS:,} characters. Let the environment read its data from a file."
            )


def check_bounds(values: Any, source: str) -> None:
    limit = SizeLimit(source)

    def visit(value: Any, key: str, depth: int) -> None:
        text = value if isinstance(value, str) else ""
        limit.take(depth, len(key) + len(text))
        if encodable(whole := f"{key} {text}") != whole:
            raise InputError(
                f"{source}: {shortened(encodable(whole.strip()), 200)} is not UTF-8. "
                "Retype it, or rename the file or folder that it names."
            )
        if isinstance(value, int) and abs(value) >= _TOO_LARGE:
            raise too_long(source)
        if isinstance(value, dict | list | tuple):
            for name, item in value.items() if isinstance(value, dict) else enumerate(value):
                visit(item, f"{key}.{name}" if key else str(name), depth + 1)

    visit(values, "", 0)


def too_deep(source: str) -> InputError:
    return InputError(
        f"{source}: its values are nested too deeply. Keep them within {MAX_DEPTH} levels."
    )


def too_long(source: str) -> InputError:
    return InputError(
        f"{source}: a number has more than {MAX_DIGITS:,} digits. If it is text, quote it."
    )
