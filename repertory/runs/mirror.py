"""Trains a run at a URL in a local folder, whose changes are uploaded in the background."""

import glob
import posixpath
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from repertory.errors import InputError, RunError
from repertory.runs import lease
from repertory.runs.fetching import CODE_FILES, RUN_FILES, download, place_for, standing_for
from repertory.runs.folder import RunFolder
from repertory.runs.pieces import file_of
from repertory.runs.store import Displaced, Store, StoreError, is_partial
from repertory.runs.uploads import Uploads
from repertory.system.urls import Location, url_in

_PAUSE_SECONDS = 3.0
_PAUSE_PER_UPLOAD = 3
"""So uploading takes at most a quarter of the time, however large the checkpoints are."""
_LAST_TRY_SECONDS = 60.0
_UNSEEN_EPOCHS = 1000
"""A learner that was killed may have opened epochs that never reached the store."""
_NAMING = ("config.yaml", "run.json", "summary.json")
_MANIFEST = "redis/appendonlydir/appendonly.aof.manifest"
_FOR_TRAINING = (
    *RUN_FILES,
    *CODE_FILES,
    "*.jsonl",
    "*.safetensors",
    "data/**",
    "logs/*",
    "queue.npz",
    "redis.json",
    "redis/*/*",
    "tracking/*.json",
)


@contextmanager
def working_folder(
    location: Location, is_new: bool, warn: Callable[[str], None], stop: threading.Event
) -> Iterator[Path]:
    """Gives a local path as it is, or a URL's mirror. `stop` is set if another takes that over."""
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
    names = [name for name in store.names() if not is_partial(name)]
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
        self._files = Uploads(store, path, self._lease.require)
        self._buffer = Uploads(store, path, self._lease.require)
        self._manifest = b""
        self._uploader = threading.Thread(target=self._keep_uploading, daemon=True)
        # A large buffer must not hold up a checkpoint.
        self._buffer_uploader = threading.Thread(target=self._keep_buffer, daemon=True)
        self._renewer = threading.Thread(target=self._keep_lease, daemon=True)
        self._has_trained, self._is_closed = threading.Event(), threading.Event()
        self._is_down = self._is_displaced = False

    def open(self) -> None:
        was_killed = self._lease.take(self._warn)
        self._renewer.start()
        names = [name for name in self._store.names() if _is_mirrored(file_of(name) or name)]
        if "run.json" in names:
            in_pieces = {glob.escape(name) for name in map(file_of, names) if name}
            download(self._store, names, self.folder.path, {*_FOR_TRAINING, *in_pieces})
        self.folder.stand_for(self._store.url)
        self._files.adopt([name for name in names if not _is_buffer(name)])
        self._buffer.adopt([name for name in names if _is_buffer(name) and name != _MANIFEST])
        self._manifest = self._read_manifest()
        if was_killed and self.folder.exists():
            self.folder.next_epoch(_UNSEEN_EPOCHS)
            with self._stopping_if_displaced():
                self.push()
        self._uploader.start()
        self._buffer_uploader.start()

    def push(self, is_last: bool = False) -> None:
        """Uploads data first and the files that name it last, so the store always has a whole run.

        After the last, no file is in pieces.
        """
        if not self.folder.config.exists():
            return
        names = [name for name in self._local_names() if not _is_buffer(name)]
        changed = sorted(self._files.changed(names, is_last), key=_upload_order)
        gone = [name for name in self._files.names if not (self.folder.path / name).exists()]
        if changed:
            self._lease.require()
        if "summary.json" in gone:  # It would vouch for files that are about to change.
            self._files.forget(["summary.json"])
            self._files.tidy()
            gone.remove("summary.json")
        self._files.send(changed, is_last)
        self._files.forget(gone)
        self._files.tidy()

    def push_buffer(self, is_last: bool = False) -> None:
        """Uploads the files in Redis's manifest. It only appends to them, and loads any prefix."""
        manifest, folder = self._read_manifest(), posixpath.dirname(_MANIFEST)
        names = [f"{folder}/{name}" for name in re.findall(r"(?m)^file (\S+)", manifest.decode())]
        if is_last:
            names = [name for name in self._local_names() if _is_buffer(name) and name != _MANIFEST]
        elif not names:
            return
        self._buffer.send(self._buffer.changed(names, is_last), is_last)
        if not all((self.folder.path / name).exists() for name in names):
            return  # Redis has rewritten them meanwhile, and has a new manifest.
        if manifest != self._manifest:
            self._store.write(_MANIFEST, manifest, self._lease.require)
            self._manifest = manifest
        self._buffer.forget(set(self._buffer.names) - set(names))
        self._buffer.tidy()

    def close(self) -> None:
        """Uploads what is left, and deletes the local folder only once the store has all of it."""
        self._has_trained.set()
        try:
            if self._uploader.ident:
                self._uploader.join()
                self._retry(lambda: self.push(is_last=True))
                self._buffer_uploader.join()
                self._retry(self.push_buffer)  # Its end first, should time run out.
                self._retry(lambda: self.push_buffer(is_last=True))
        except KeyboardInterrupt:  # It must not pass for a good save.
            raise self._kept_here("The last upload was interrupted.") from None
        finally:
            self._is_closed.set()
        if self._renewer.is_alive():
            self._renewer.join()
        with suppress(StoreError):
            self._lease.release()
        shutil.rmtree(self.folder.path.parent, ignore_errors=True)

    def _retry(self, push: Callable[[], None]) -> None:
        deadline, problem = time.monotonic() + _LAST_TRY_SECONDS, ""
        while not self._is_displaced and time.monotonic() < deadline:
            try:
                with self._stopping_if_displaced():
                    push()
                    return
            except StoreError as error:
                problem = str(error)
                time.sleep(1)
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
        while not (self._has_trained.wait(pause) or self._is_displaced):
            started = time.monotonic()
            try:
                with self._stopping_if_displaced():
                    self.push()
                    self._report_outage(None)
            except (StoreError, OSError) as error:
                self._report_outage(error)
                pause = _PAUSE_SECONDS
            else:
                pause = max(_PAUSE_SECONDS, _PAUSE_PER_UPLOAD * (time.monotonic() - started))

    def _keep_buffer(self) -> None:
        is_behind = False
        while not (self._has_trained.wait(_PAUSE_SECONDS) or self._is_displaced):
            try:
                with self._stopping_if_displaced():
                    self.push_buffer()
            except (StoreError, OSError) as error:
                if not (is_behind or self._is_down):
                    self._warn(f"The replay buffer's upload is behind, and is tried again. {error}")
                is_behind = True
            else:
                is_behind = False

    def _keep_lease(self) -> None:
        while not (self._is_closed.wait(lease.RENEW_SECONDS) or self._is_displaced):
            with suppress(StoreError), self._stopping_if_displaced():
                self._lease.renew()

    def _report_outage(self, error: Exception | None) -> None:
        if error and not self._is_down:
            self._warn(f"{error} Training goes on, and is saved in {self.folder.path} meanwhile.")
        if self._is_down and not error:
            self._warn(f"{self._store.url} is up to date again.")
        self._is_down = error is not None

    @contextmanager
    def _stopping_if_displaced(self) -> Iterator[None]:
        try:
            yield
        except Displaced:
            self._is_displaced = True
            self._stop.set()

    def _read_manifest(self) -> bytes:
        path = self.folder.path / _MANIFEST
        return path.read_bytes() if path.exists() else b""

    def _local_names(self) -> list[str]:
        """Lists the files. The summary is sought first, so it never precedes what it describes."""
        root = self.folder.path
        has_summary = (root / "summary.json").exists()
        found = (path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file())
        others = [name for name in found if _is_mirrored(name) and name != "summary.json"]
        return ["summary.json", *others] if has_summary else others


def _is_mirrored(name: str) -> bool:
    is_hidden = is_partial(name) if name.startswith("code/") else "/." in f"/{name}"
    return name != "address" and not is_hidden


def _is_buffer(name: str) -> bool:
    return name.startswith("redis/")


def _upload_order(name: str) -> tuple[int, bool, str]:
    naming = _NAMING.index(name) if name in _NAMING else -1
    return naming, name.startswith("checkpoints/"), name
