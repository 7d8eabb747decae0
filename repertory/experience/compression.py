"""Rows as Zstandard frames. Each has its own, so that any window can be cut out of a block."""

from collections.abc import Sequence

import zstandard

FRAME_OVERHEAD = 32
"""With 1/128 of the row, more than a frame can add to a row that does not compress."""


def compressed(rows: bytes, row_bytes: int) -> list[bytes]:
    compress, view = zstandard.ZstdCompressor(level=1).compress, memoryview(rows)
    return [compress(view[at : at + row_bytes]) for at in range(0, len(rows), row_bytes)]


def decompressed(frames: bytes) -> bytes:
    """Returns the rows of frames that lie back to back, and are known to be sound."""
    return zstandard.ZstdDecompressor().stream_reader(frames, read_across_frames=True).read()


def checked_rows(frames: Sequence[bytes], row_bytes: int) -> bytes:
    """Returns the rows of untrusted frames. Raises ValueError unless each is exactly one row."""
    decompress = zstandard.ZstdDecompressor().decompress
    longest = row_bytes + row_bytes // 128 + FRAME_OVERHEAD
    try:
        if any(len(f) > longest or zstandard.frame_content_size(f) != row_bytes for f in frames):
            raise ValueError(f"has a frame that is not one row of {row_bytes} bytes")
        return b"".join(decompress(frame, allow_extra_data=False) for frame in frames)
    except zstandard.ZstdError as error:
        raise ValueError(f"has a damaged frame: {error}") from None
