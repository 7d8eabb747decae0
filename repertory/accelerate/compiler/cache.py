"""Has segments compiled beside training, and keeps their libraries for later runs."""

import atexit
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

import torch

from repertory.accelerate.compiler.program import Code
from repertory.system.home import cache_folder
from repertory.system.machine import processor_features

FORMAT = 1

# At this niceness it takes a tenth of a busy core. At the lowest, it might never finish.
_NICENESS = 10
_PROGRAM = "import os; os.nice({}); from repertory.accelerate.compiler.build import main; main()"


class CannotCompile(Exception):
    """Why updates stay eager. The message follows "since" in a sentence."""


class Compiler:
    """Runs one process at a time. Unless the run waits for it, it takes what others leave."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._loaded: dict[str, Code] = {}

    def code(self, sources: Collection[str], waits: bool) -> dict[str, Code] | None:
        """The code for each source, or None while any is still being compiled."""
        try:
            while missing := _missing(sources):
                if self._process is None:
                    self._start(missing, 0 if waits else _NICENESS)
                if not self._has_finished(waits):
                    return None
            for source in set(sources) - self._loaded.keys():
                self._loaded[source] = load(_path(source))
        except (OSError, RuntimeError) as error:
            raise CannotCompile(f"the cache in REPERTORY_CACHE cannot be used ({error})") from None
        return self._loaded

    def _start(self, missing: dict[str, str], niceness: int) -> None:
        _require_compiler()
        cache_folder().mkdir(parents=True, exist_ok=True)
        self._errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        with tempfile.TemporaryFile("w+") as given:
            json.dump(missing, given)
            given.seek(0)
            command = [sys.executable, "-P", "-c", _PROGRAM.format(niceness)]
            self._process = subprocess.Popen(
                command, stdin=given, stdout=self._errors, stderr=self._errors
            )
        atexit.register(self._process.kill)

    def _has_finished(self, waits: bool) -> bool:
        assert self._process is not None
        status = self._process.wait() if waits else self._process.poll()
        if status is None:
            return False
        self._process = None
        with self._errors as errors:
            errors.seek(0)
            causes = [line for line in errors if "Error" in line.partition(" ")[0]]
        if status:
            cause = causes[-1].strip()[:200] if causes else f"status {status}"
            raise CannotCompile(f"compiling failed ({cause})")
        return True


def _require_compiler() -> None:
    name = os.environ.get("CXX", "clang++" if sys.platform == "darwin" else "g++")
    if not shutil.which(name):
        raise CannotCompile(f"there is no C++ compiler {name}")


def load(library: Path) -> Code:
    return torch._C._aoti.AOTIModelContainerRunnerCpu(str(library), 1).run


def _missing(sources: Collection[str]) -> dict[str, str]:
    """The sources that have no library yet, by the path that it will have."""
    return {str(_path(source)): source for source in sources if not _path(source).exists()}


def _path(source: str) -> Path:
    """A library fits one torch and one kind of processor, and a home may be shared by several."""
    key = f"{FORMAT} {torch.__version__} {processor_features()} {source}"
    return cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.so"
