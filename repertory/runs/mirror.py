"""Trains a run at a URL in a local folder, whose changes are uploaded in the background."""

import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from repertory.errors import InputError, RunError
from repertory.runs import lease
from repertory.runs.fetching import RUN_FILES, download, place_for, standing_for
from repertory.runs.folder import RunFolder
from repertory.runs.store import Store, StoreError
from repertory.system.urls import Location, url_in

_PAUSE_SECONDS = 3.0
_PAUSE_PER_UPLOAD = 3
"""So uploading takes at most a quarter of the time, however long the logs have grown."""
_LAST_TRY_SECONDS = 60.0
_UNSEEN_EPOCHS = 1000
"""A learner that was killed may have opened epochs that never reached the store."""
_NAMING = ("config.yaml", "run.json", "summary.json")


@contextmanager
def working_folder(
    location: Location, is_new: bool, warn: Callable[[str], None], stop: threading.Event
) -> Iterator[Path]:
    """A local path as it is. For a URL, `stop` is set if another trainer takes the run over."""
    if not (url := url_in(location)):
        yield Path(location)
        return
    store = Store(url)
    _require_usable(store, is_new)
    mirror = Mirror(store, place_for(url, tempfile.mkdtemp(prefix="repertory-")), warn, stop)
    try:
        with standing_for(url, mirror.folder.path):
            mirror.open()
            yield mirror.folder.path
    finally:
        mirror.close()


def _require_usable(store: Store, is_new: bool) -> None:
    names = store.names()
    if "run.json" in names and is_new:
        raise InputError(
            f"{store.url} already holds a run. Continue it with `repertory resume {store.url}`, or "
            "choose another --out."
        )
    if names and not {"run.json", lease.NAME} & set(names):
        raise InputError(f"{store.url} holds files, but no run. Choose another --out.")


class Mirror:
    def __init__(
        self, store: Store, path: Path, warn: Callable[[str], None], stop: threading.Event
    ) -> None:
        self.folder = RunFolder(path)
        self._store, self._lease, self._warn, self._stop = store, lease.Lease(store), warn, stop
        self._sent: dict[str, tuple[int, int, int]] = {}
        self._uploader = threading.Thread(target=self._keep_uploading, daemon=True)
        self._renewer = threading.Thread(target=self._keep_lease, daemon=True)
        self._has_trained, self._is_closed = threading.Event(), threading.Event()
        self._is_down = self._is_displaced = False

    def open(self) -> None:
        was_killed = self._lease.take(self._warn)
        self._renewer.start()
        names = [name for name in self._store.names() if _is_mirrored(name)]
        if "run.json" in names:
            needed = [
                "*.jsonl",
                "*.safetensors",
                "logs/*",
                "tracking/*.json",
                "redis/*/*",
                *RUN_FILES,
            ]
            download(self._store, names, self.folder.path, needed)
        self.folder.stand_for(self._store.url)
        self._sent = self._stamps(with_buffer=True)
        if was_killed and self.folder.exists():
            self.folder.next_epoch(_UNSEEN_EPOCHS)
            self.push()
        self._uploader.start()

    def push(self, with_buffer: bool = False) -> None:
        """Data goes first and the files that name it last, so the store always has a whole run."""
        if not self.folder.config.exists():
            return
        stamps = self._stamps(with_buffer)
        changed = sorted((n for n in stamps if stamps[n] != self._sent.get(n)), key=_place_in_line)
        known = (n for n in self._sent if with_buffer or not n.startswith("redis/"))
        gone = [name for name in known if not (self.folder.path / name).exists()]
        if (changed or gone) and not self._lease.is_held():
            self._give_way()
            return
        if "summary.json" in gone:  # It would vouch for files that are about to change.
            self._store.delete("summary.json")
        with tempfile.TemporaryDirectory(dir=self.folder.path.parent) as spool:
            copies = {}
            for number, name in enumerate(reversed(changed)):  # No log is older than a checkpoint.
                with suppress(FileNotFoundError):
                    copies[name] = shutil.copyfile(
                        self.folder.path / name, Path(spool, str(number))
                    )
            for name, copy in reversed(copies.items()):
                self._store.upload(copy, name)
                self._sent[name] = stamps[name]
        for name in gone:
            self._store.delete(name)
            del self._sent[name]

    def close(self) -> None:
        """The local folder is deleted only once the store has all of it."""
        self._has_trained.set()
        try:
            if self._uploader.is_alive():
                self._uploader.join()
                self._push_for_good()
        except KeyboardInterrupt:  # It must not pass for a good save.
            raise self._kept_here("The last upload was interrupted.") from None
        finally:
            self._is_closed.set()
        if self._renewer.is_alive():
            self._renewer.join()
        with suppress(StoreError):
            self._lease.release()
        shutil.rmtree(self.folder.path.parent, ignore_errors=True)

    def _push_for_good(self) -> None:
        deadline, problem = time.monotonic() + _LAST_TRY_SECONDS, ""
        while not self._is_displaced and time.monotonic() < deadline:
            try:
                self.push(with_buffer=True)
            except StoreError as error:
                problem = str(error)
                time.sleep(1)
            else:
                if not self._is_displaced:
                    return
        if self._is_displaced:
            problem = f"Another process has taken over {self._store.url}, so this one has stopped."
        raise self._kept_here(problem)

    def _kept_here(self, problem: str) -> RunError:
        self.folder.stand_for(None)
        return RunError(
            f"{problem} The run, as far as it came here, is kept in {self.folder.path}."
        )

    def _keep_uploading(self) -> None:
        pause = _PAUSE_SECONDS / 3
        while not self._has_trained.wait(pause):
            started = time.monotonic()
            try:
                self.push()
            except (StoreError, OSError) as error:
                self._note(error)
                pause = _PAUSE_SECONDS
            else:
                self._note(None)
                pause = max(_PAUSE_SECONDS, _PAUSE_PER_UPLOAD * (time.monotonic() - started))

    def _keep_lease(self) -> None:
        while not self._is_closed.wait(lease.RENEW_SECONDS):
            with suppress(StoreError):
                if not (self._lease.renew() or self._is_closed.is_set()):
                    self._give_way()

    def _note(self, error: Exception | None) -> None:
        if error and not self._is_down:
            self._warn(f"{error} Training goes on, and is saved in {self.folder.path} meanwhile.")
        if self._is_down and not error:
            self._warn(f"{self._store.url} is up to date again.")
        self._is_down = error is not None

    def _give_way(self) -> None:
        self._is_displaced = True
        self._stop.set()

    def _stamps(self, with_buffer: bool) -> dict[str, tuple[int, int, int]]:
        """Redis's files are whole only once it has stopped."""
        stamps = {}
        for path in sorted(self.folder.path.rglob("*"), key=lambda p: p.name != "summary.json"):
            name = path.relative_to(self.folder.path).as_posix()
            if _is_mirrored(name) and (with_buffer or not name.startswith("redis/")):
                with suppress(FileNotFoundError):
                    if path.is_file():
                        stamps[name] = ((s := path.stat()).st_ino, s.st_mtime_ns, s.st_size)
        return stamps


def _is_mirrored(name: str) -> bool:
    return name != "address" and "/." not in f"/{name}"


def _place_in_line(name: str) -> tuple[bool, int, bool, str]:
    """The buffer comes after the summary: it is large, and the run can do without it."""
    naming = _NAMING.index(name) if name in _NAMING else -1
    is_late = name.startswith("checkpoints/") or name.endswith(".manifest")
    return name.startswith("redis/"), naming, is_late, name
