"""Has kernels compiled beside training, and keeps their libraries for later runs."""

import atexit
import ctypes
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

from repertory.system.home import cache_folder
from repertory.system.machine import processor_features


class CannotCompile(Exception):
    """Why updates stay eager. The message follows "since" in a sentence."""


class Library:
    """The scheduler and the product of matrices, which all updates share, and an update's loops."""

    def __init__(self, loops: Collection[str]) -> None:
        self._names = {source: f"loop{number}" for number, source in enumerate(sorted(loops))}
        named = [f'extern "C" int {name}{source}' for source, name in self._names.items()]
        shared = [_text("schedule.cpp"), _text("products.cpp")]
        sources = ["\n".join(shared), "\n".join([_text("elements.h"), *named])]
        self.sources = {_path(source): source for source in sources}
        """By the path of the file that is built from it."""

    def load(self) -> None:
        shared, loops = map(_opened, self.sources)
        kernels = {None: shared.product} | {s: loops[name] for s, name in self._names.items()}
        self._addresses = {s: ctypes.cast(k, ctypes.c_void_p).value for s, k in kernels.items()}
        self.run = shared.run
        self.run.argtypes, self.run.restype = [ctypes.c_int64] * 4, ctypes.c_int64

    def kernel(self, source: str | None) -> int:
        return self._addresses[source] or 0


class Compiler:
    """Runs one process at a time."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def load(self, library: Library, waits: bool) -> bool:
        """Whether it is loaded, and not still being compiled."""
        try:
            while missing := [path for path in library.sources if not path.exists()]:
                if self._process is None:
                    self._start(missing[0], library.sources[missing[0]])
                if not self._has_finished(waits):
                    return False
            library.load()
        except OSError as error:
            raise CannotCompile(f"the cache in REPERTORY_CACHE cannot be used ({error})") from None
        return True

    def _start(self, path: Path, source: str) -> None:
        name = os.environ.get("CXX", "clang++" if sys.platform == "darwin" else "g++")
        if not (program := shutil.which(name)):
            raise CannotCompile(f"there is no C++ compiler {name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        # Another run may be writing the same file, so it gets its name only when it is whole.
        self._path, self._folder = path, tempfile.TemporaryDirectory(dir=path.parent)
        folder = Path(self._folder.name)
        (folder / "source.cpp").write_text(source)
        command = [program, *_flags(), f"{folder}/source.cpp", "-o", f"{folder}/library.so"]
        with (folder / "errors").open("w") as errors:
            self._process = subprocess.Popen(command, stdout=errors, stderr=errors)
        atexit.register(self._process.kill)

    def _has_finished(self, waits: bool) -> bool:
        assert self._process is not None
        status = self._process.wait() if waits else self._process.poll()
        if status is None:
            return False
        self._process = None
        with self._folder as folder:
            if not status:
                Path(folder, "library.so").replace(self._path)
                return True
            lines = Path(folder, "errors").read_text(errors="replace").splitlines()
        cause = next((line[:200] for line in lines if "error" in line), f"status {status}")
        raise CannotCompile(f"compiling failed ({cause})")


def _opened(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError:
        path.unlink()  # So that the next run builds it again.
        raise


def _flags() -> list[str]:
    flags = ["-std=c++17", "-pipe", "-shared", "-fPIC", "-O3", "-march=native"]
    flags += ["-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math"]
    flags.append("-fopenmp-simd" if sys.platform == "darwin" else "-fopenmp")
    return flags + ["-mprefer-vector-width=512"] * ("avx512f" in processor_features())


def _text(name: str) -> str:
    return Path(__file__).with_name(name).read_text()


def _path(source: str) -> Path:
    """A library fits one processor and C library, and a home may be shared by several."""
    key = f"{_flags()} {processor_features()} {platform.libc_ver()} {source}"
    return cache_folder().absolute() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.so"
