"""A file that grows is kept at a URL as its start, and hidden pieces that continue it.

A piece is named for the length and the last bytes of what it continues. So a reader needs no index,
and a piece that is out of date continues nothing.
"""

import os
import re
import shutil
import zlib
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import IO

from repertory.runs.store import Store
from repertory.system.files import partial_of

_LAST_BYTES = 4096


def piece_after(name: str, file: IO[bytes], length: int) -> str:
    """Names the piece that continues the first `length` bytes of this file."""
    start = max(length - _LAST_BYTES, 0)
    checksum = zlib.crc32(os.pread(file.fileno(), length - start, start))
    path = PurePosixPath(name)
    return str(path.with_name(f".{path.name}.{length}-{checksum:08x}.piece"))


def file_of(piece: str) -> str | None:
    """Names the file that this is a piece of, if it is one."""
    path = PurePosixPath(piece)
    match = re.fullmatch(r"\.(.+)\.\d+-[0-9a-f]{8}\.piece", path.name)
    return str(path.parent / match[1]) if match else None


def complete(store: Store, name: str, path: Path, pieces: Collection[str]) -> None:
    """Appends its pieces to a file that has been downloaded."""
    unused, part = set(pieces), partial_of(path)
    with path.open("ab+") as file:
        while (piece := piece_after(name, file, file.tell())) in unused:
            unused.remove(piece)
            store.download(piece, part)
            if part.exists():  # Its trainer may have merged it since it was listed.
                with part.open("rb") as content:
                    shutil.copyfileobj(content, file)
                file.flush()
                part.unlink()
