"""Uploads a folder's files as they change. Of a log, only the new end is sent."""

import os
import re
import tempfile
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from repertory.runs.pieces import file_of, piece_after
from repertory.runs.store import Guard, Store

_ONLY_GROWS = re.compile(r"tensorboard/.*|.*\.(jsonl|log|aof|wandb)")
_MERGED_PIECES = 16
"""So many pieces of one level become one of the next, or a long run would have millions."""
_MOST_MERGED_BYTES = 2**25
_COPIED_BYTES = 2**20


class _Stamp(NamedTuple):
    inode: int
    changed: int
    size: int


class _Piece(NamedTuple):
    """A stretch of a file in the store. The first one has the file's own name."""

    name: str
    start: int = 0
    level: int = 0


@dataclass(frozen=True)
class _Stored:
    """What the store has of one file."""

    stamp: _Stamp | None
    pieces: Sequence[_Piece]
    next_piece: str = ""


class Uploads:
    def __init__(self, store: Store, folder: Path, guard: Guard) -> None:
        self._store, self._folder, self._guard = store, folder, guard
        self._stored: dict[str, _Stored] = {}
        self._outdated: set[str] = set()

    @property
    def names(self) -> list[str]:
        """The files that were downloaded or have been sent."""
        return list(self._stored)

    def adopt(self, names: Collection[str]) -> None:
        """Takes note of what is in the store, once it has been downloaded."""
        for name in names:
            if (path := self._folder / name).is_file():
                with path.open("rb") as file:
                    stamp = _stamp(os.fstat(file.fileno()))
                    next_piece = piece_after(name, file, stamp.size)
                self._stored[name] = _Stored(stamp, [_Piece(name)], next_piece)
        for piece in names:
            if file_name := file_of(piece):
                # It is sent whole again, since its last trainer may yet change a piece.
                known = self._stored.get(file_name, _Stored(None, [_Piece(file_name)]))
                self._stored[file_name] = _Stored(None, [*known.pieces, _Piece(piece)])

    def changed(self, names: Iterable[str], whole: bool) -> list[str]:
        """Returns the files that have changed, and with `whole` also those that are in pieces."""
        found = []
        for name in names:
            with suppress(FileNotFoundError):
                stored, stamp = self._stored.get(name), _stamp((self._folder / name).stat())
                if not stored or stored.stamp != stamp or (whole and len(stored.pieces) > 1):
                    found.append(name)
        return found

    def send(self, names: Sequence[str], whole: bool) -> None:
        """Uploads files in order. They are read in reverse, so none is older than a later one."""
        with tempfile.TemporaryDirectory(dir=self._folder.parent) as spool:
            copies = []
            for number, name in enumerate(reversed(names)):
                with suppress(FileNotFoundError), (self._folder / name).open("rb") as file:
                    copy = Path(spool, str(number))
                    copies.append((name, copy, self._spool(name, file, copy, whole)))
            for name, copy, stored in reversed(copies):
                self._store.upload(copy, stored.pieces[-1].name, self._guard)
                self._replace(name, stored)

    def forget(self, names: Iterable[str]) -> None:
        """Marks files for `tidy` to delete."""
        for name in names:
            self._outdated |= {piece.name for piece in self._stored.pop(name).pieces}

    def tidy(self) -> None:
        """Deletes the files that have gone, and the pieces that have been merged."""
        for name in sorted(self._outdated):
            self._store.delete(name, self._guard)
            self._outdated.remove(name)

    def _replace(self, name: str, stored: _Stored) -> None:
        if name in self._stored:
            self.forget([name])
        self._stored[name] = stored
        self._outdated -= {piece.name for piece in stored.pieces}

    def _spool(self, name: str, file: IO[bytes], copy: Path, whole: bool) -> _Stored:
        """Copies what is to be uploaded, and returns what the store will then have."""
        stamp, before = _stamp(os.fstat(file.fileno())), self._stored.get(name)
        pieces = [_Piece(name)]
        if before and before.stamp and not whole and _has_grown(name, file, before, stamp):
            end = _Piece(before.next_piece, before.stamp.size)
            pieces = _merged([*before.pieces, end], stamp.size)
        with copy.open("wb") as target:
            for start in range(pieces[-1].start, stamp.size, _COPIED_BYTES):
                target.write(os.pread(file.fileno(), min(_COPIED_BYTES, stamp.size - start), start))
        return _Stored(stamp, pieces, piece_after(name, file, stamp.size))


def _stamp(status: os.stat_result) -> _Stamp:
    return _Stamp(status.st_ino, status.st_mtime_ns, status.st_size)


def _has_grown(name: str, file: IO[bytes], before: _Stored, now: _Stamp) -> bool:
    """Whether a log was only appended to. Redis may also cut off a half-written command."""
    assert before.stamp is not None
    return (
        bool(_ONLY_GROWS.fullmatch(name))
        and now.inode == before.stamp.inode
        and now.size > before.stamp.size
        and piece_after(name, file, before.stamp.size) == before.next_piece
    )


def _merged(pieces: list[_Piece], size: int) -> list[_Piece]:
    while len(pieces) >= _MERGED_PIECES:
        earlier, last = pieces[:-_MERGED_PIECES], pieces[-_MERGED_PIECES:]
        first = last[0]
        is_one_level = all(piece.level == first.level for piece in last)
        if not is_one_level or size - first.start > _MOST_MERGED_BYTES:
            break
        pieces = [*earlier, first._replace(level=first.level + 1)]
    return pieces
