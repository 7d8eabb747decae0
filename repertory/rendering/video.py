"""Encodes frames as they come, so that a long video takes no more memory than a short one."""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import IO, Any

import numpy as np

from repertory.errors import InputError, RunError
from repertory.experience.rows import Array
from repertory.system.files import replacing, users_path
from repertory.system.outputs import VIDEO, VIDEO_MARK, require_output

_CODECS = {
    "mp4": ("h264", {"preset": "veryfast", "crf": "20"}),
    "webm": ("libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "crf": "30", "b": "0"}),
    "gif": ("gif", {}),
}
# Browsers slow down a GIF that is any faster.
_MAX_GIF_FPS = 50


class Video:
    """Encodes RGB frames, [height, width, 3] of uint8. The first decides the size and the rate."""

    def __init__(self, file: IO[bytes], kind: str, comment: str = "") -> None:
        import av  # Slow to load, and most actors never film.

        self._av: Any = av
        self._file, self._kind, self._comment = file, kind, comment
        self._container = self._av.open(file, "w", format=kind)
        self._container.metadata["comment"] = comment
        self._stream: Any = None
        self._palette: Any = None
        self._stride = 1
        self._frames = 0

    def add(self, pixels: Array, fps: float) -> None:
        if self._kind != "gif" and (pixels.shape[0] % 2 or pixels.shape[1] % 2):
            # The pixel format that every player reads has one colour for each two by two.
            padding = [(0, pixels.shape[0] % 2), (0, pixels.shape[1] % 2), (0, 0)]
            pixels = np.pad(pixels, padding, "edge")
        with self._encoding():
            if self._stream is None:
                self._begin(pixels.shape[1], pixels.shape[0], fps)
            index, skipped = divmod(self._frames, self._stride)
            self._frames += 1
            if skipped:
                return
            frame = self._av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame = frame.reformat(self._stream.width, self._stream.height)
            frame.pts, frame.time_base = index, self._time_base
            if self._palette:
                self._palette.push(frame)
                self._encode_paletted()
            else:
                self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        with self._encoding(), closing(self._container):
            if self._palette:
                self._palette.push(None)
                self._encode_paletted()
            if self._stream is not None:
                self._container.mux(self._stream.encode(None))
        if self._palette and self._comment:
            with self._encoding():
                self._comment_gif()

    def _comment_gif(self) -> None:
        """Adds a comment block before a GIF's last byte, since FFmpeg writes no metadata to one."""
        words = self._comment.encode()
        self._file.seek(-1, os.SEEK_END)
        self._file.write(b"\x21\xfe" + bytes([len(words)]) + words + b"\x00\x3b")

    def _begin(self, width: int, height: int, fps: float) -> None:
        is_gif = self._kind == "gif"
        self._stride = math.ceil(fps / _MAX_GIF_FPS) if is_gif else 1
        rate = Fraction(fps / self._stride).limit_denominator(1001)
        self._time_base = 1 / rate
        codec, options = _CODECS[self._kind]
        stream = self._container.add_stream(codec, rate, options=dict(options))
        stream.width, stream.height = width, height
        stream.pix_fmt = "pal8" if is_gif else "yuv420p"
        stream.codec_context.thread_count = 1  # The other cores may be training.
        self._stream = stream
        if is_gif:
            self._palette = self._palette_graph(width, height)

    def _palette_graph(self, width: int, height: int) -> Any:
        """Picks 256 colours for each frame. One palette for all would need them all at once."""
        graph = self._av.filter.Graph()
        source = graph.add_buffer(
            width=width, height=height, format="rgb24", time_base=self._time_base
        )
        split = graph.add("split")
        choose = graph.add("palettegen", "stats_mode=single")
        apply = graph.add("paletteuse", "new=1:dither=none")
        source.link_to(split)
        split.link_to(apply, 0, 0)
        split.link_to(choose, 1, 0)
        choose.link_to(apply, 0, 1)
        apply.link_to(graph.add("buffersink"))
        graph.configure()
        return graph

    def _encode_paletted(self) -> None:
        while True:
            try:
                frame = self._palette.pull()
            except (BlockingIOError, EOFError):
                return
            self._container.mux(self._stream.encode(frame))

    @contextmanager
    def _encoding(self) -> Iterator[None]:
        try:
            yield
        except (self._av.FFmpegError, OSError, ValueError) as error:
            raise RunError(f"Cannot write the {self._kind} video: {error}.") from None


@contextmanager
def writing(path: Path) -> Iterator[Video]:
    """Gives a Video whose file appears, or replaces an older one, only once it is whole."""
    kind = path.suffix.lower().removeprefix(".")
    if kind not in _CODECS:
        raise InputError(f"--video {path}: a video's name must end in .mp4, .webm or .gif.")
    require_output(path, VIDEO, "--video")
    with ExitStack() as unfinished:
        file = unfinished.enter_context(replacing(path))
        with closing(Video(file, kind, VIDEO_MARK)) as video:
            yield video
        with users_path(path, "--video"):
            unfinished.close()
