"""Finds the keys in the text of a TOML or JSON file, since their parsers keep no positions."""

import bisect
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

# A comment, or a word that may be quoted, and then the mark that makes the word a key.
_WORD = re.compile(r"""#.*|("(?:[^"\\\n]|\\.)*+"?|'[^'\n]*'?|[\w-]+)(?:\s*([:=.\]]))?""")


class KeyLines:
    def __init__(self, text: str) -> None:
        self._breaks = [match.start() for match in re.finditer("\n", text)]
        self._starts: defaultdict[str, list[int]] = defaultdict(list)
        self.most_dots = dots = 0
        """In one key, such as 2 in a.b.c."""
        for match in _WORD.finditer(text):
            if match[2]:
                self._starts[match[1].strip("\"'")].append(match.start())
            dots = dots + 1 if match[2] == "." else 0
            self.most_dots = max(self.most_dots, dots)

    def lines_of(self, key: str) -> list[int]:
        return [self._line(start) for start in self._starts[key]]

    def keys(self, values: Any, prefix: str = "", after: int = -1) -> Iterator[tuple[str, int]]:
        """Each dotted key with its line. A key is looked for after the one that holds it."""
        for key, value in values.items() if isinstance(values, dict) else ():
            starts = self._starts[key]
            if (index := bisect.bisect(starts, after)) < len(starts):
                yield prefix + key, self._line(starts[index])
                yield from self.keys(value, f"{prefix}{key}.", starts[index])

    def _line(self, position: int) -> int:
        return bisect.bisect(self._breaks, position) + 1
