"""The run folder. docs/reference/formats.md describes its files."""

import filecmp
import itertools
import json
import os
import re
import secrets
import shlex
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Self

from repertory.config import trust
from repertory.config.draft import Draft
from repertory.config.files import to_yaml
from repertory.config.kept_code import (
    as_named,
    save_code,
    unpack_code,
    with_kept_environment,
    with_kept_networks,
)
from repertory.config.relocation import URL_FILE, relocations
from repertory.config.schema import LOG_KEY
from repertory.config.upgrade import upgrade, upgrade_summary
from repertory.errors import InputError
from repertory.runs import locks
from repertory.runs.history import described, record_start
from repertory.system.files import partial_of, write_atomically

FORMAT = 1

_MAX_KEPT_BYTES = 100 * 10**6


class _Entry:
    """A path in the folder, wherever that is by now."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, folder: "RunFolder", _: object) -> Path:
        return folder.path / self._name


class RunFolder:
    config = _Entry("config.yaml")
    metrics = _Entry("metrics.jsonl")
    episodes = _Entry("episodes.jsonl")
    generations = _Entry("generations.jsonl")
    populations = _Entry("generations")
    logs = _Entry("logs")
    redis = _Entry("redis")
    videos = _Entry("videos")
    tensorboard = _Entry("tensorboard")
    tracking = _Entry("tracking")
    code = _Entry("code")
    _data = _Entry("data")
    _run = _Entry("run.json")
    _summary = _Entry("summary.json")
    _address = _Entry("address")
    _token = _Entry(".token")
    _actor_token = _Entry(".actor-token")
    _mark = _Entry(".trained")
    _url = _Entry(URL_FILE)

    def __init__(self, path: Path) -> None:
        self._path = path
        self._held: IO[bytes] | None = None

    @property
    def path(self) -> Path:
        """Where the folder is. While it is locked, a renaming is followed, if the system tells."""
        if self._held and not self._held.closed:
            with suppress(OSError):
                now = Path(f"/proc/self/fd/{self._held.fileno()}").readlink()
                if now.exists() and now.parent != self._path.resolve():
                    self._path = now.parent
        return self._path

    @property
    def location(self) -> Path | str:
        """Where the user knows it to be: at the URL that it is a copy of, if there is one."""
        return self._url.read_text() if self.is_copy else self.path

    @property
    def is_copy(self) -> bool:
        return os.path.isfile(self._url)  # noqa: PTH113

    def stand_for(self, url: str | None) -> None:
        if url is None:
            self._url.unlink(missing_ok=True)
        else:
            self.path.mkdir(parents=True, exist_ok=True)
            self._url.write_text(url)

    @classmethod
    def vacant(cls, path: Path) -> Self:
        """A place for a new run. Nothing is made yet."""
        folder = cls(path)
        if folder.exists():
            raise InputError(
                f"{path} already holds a run. Continue it with `{folder.resume_command}`, "
                "or choose another --out."
            )
        try:
            taken = path.exists() and (
                not path.is_dir() or any(p.name != URL_FILE for p in path.iterdir())
            )
        except OSError as error:
            raise InputError(
                f"Cannot use {path}: {error.strerror}. Choose another --out."
            ) from None
        if taken:
            raise InputError(f"{path} exists and is no empty folder. Choose another --out.")
        return folder

    @classmethod
    def unnamed(cls, env_id: str, algo_name: str, within: Path = Path()) -> Self:
        """Reserves the first free name like runs/cartpole-v1-ppo-1."""
        names = (name.rpartition(":")[2] for name in (env_id, algo_name))
        stem = re.sub(r"[^a-z0-9]+", "-", "-".join(names).lower())
        for number in itertools.count(1):
            path = Path(within, "runs", f"{stem.strip('-')}-{number}")
            try:
                path.mkdir(parents=True)
            except FileExistsError:
                if path.parent.is_dir():
                    continue
                raise InputError("runs is no folder. Name one for the run with --out.") from None
            except OSError as error:
                raise InputError(f"Cannot make {path}: {error.strerror}. Use --out.") from None
            break
        return cls(path)

    @classmethod
    def existing(cls, path: Path) -> Self:
        folder = cls(path)
        if not folder.exists():
            cause = "has no run.json" if path.is_dir() else "is no folder"
            raise InputError(f"{path} {cause}. Name the folder that `repertory train` made.")
        stamp = folder._read(folder._run).get("format")
        if stamp != FORMAT:
            raise InputError(
                f"{path} has format {stamp}, and this release reads format {FORMAT}. "
                "Upgrade Repertory."
            )
        return folder

    def exists(self) -> bool:
        return os.path.isfile(self._run)  # noqa: PTH113 (Path.is_file raises on a long name.)

    def create(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self.logs.mkdir()  # Fails if another run has just taken the folder.
            (self.path / "checkpoints").mkdir()
            self.videos.mkdir()
        except OSError as error:
            raise InputError(
                f"Cannot make a run in {self.path}: {error.strerror}. Choose another --out."
            ) from None
        self._write(self._run, {"format": FORMAT, "id": secrets.token_hex(8), "epoch": 0})

    @property
    def resume_command(self) -> str:
        return f"repertory resume {shlex.quote(str(self.location))}"

    @property
    def run_id(self) -> str:
        return str(self._read(self._run)["id"])

    @property
    def spaces(self) -> str | None:
        """The spaces as JSON, or None until an actor has made a single-instance environment."""
        return self._read(self._run).get("spaces")

    def settle(
        self,
        config: Mapping[str, Any],
        spaces: str | None,
        given: Draft | None = None,
        warnings: Sequence[str] = (),
    ) -> None:
        """Stores a start's config, code, data and `warnings`. `given` is what the user set."""
        values = as_named(dict(config))
        for each in [values, *(guest for guest, _ in trust.guests_in(spaces))]:
            save_code(each, self.code)
        self._keep_data(values.get(LOG_KEY))
        before, facts = None, {"env_steps": 0, **described(given or Draft())}
        if self.config.exists():
            before = self.stored_draft().config.model_dump(mode="json")
            facts = {"env_steps": (self.summary or {}).get("env_steps")}
        facts |= {"warnings": list(warnings)} if warnings else {}
        now = Draft(values).config.model_dump(mode="json")
        record_start(self.path, before, now, {"epoch": self._read(self._run)["epoch"] + 1, **facts})
        self._mark.touch()
        trust.trust([self._claim, *trust.all_claims(values, spaces)])
        write_atomically(self.config, to_yaml(values).encode())
        self._write(self._run, self._read(self._run) | {"spaces": spaces})
        self.make_subfolders()

    @property
    def was_trained_here(self) -> bool:
        """Whether this user trained it in this very folder, even if that was renamed or edited."""
        return self._mark.exists() and trust.is_trusted(self._claim)

    @property
    def _claim(self) -> trust.Claim:
        """No copy of a file has its time of change, which not even its owner can set."""
        stat = self._mark.stat()
        return trust.claim("folder", self.run_id, stat.st_ino, stat.st_ctime_ns)

    def _keep_data(self, name: str | None) -> None:
        if not (name and os.path.isfile(name)):  # noqa: PTH113
            return
        source, kept = Path(name), self._data / Path(name).name
        is_kept = kept.exists() and filecmp.cmp(source, kept)
        if source.stat().st_size <= _MAX_KEPT_BYTES and not is_kept:
            self._data.mkdir(exist_ok=True)
            shutil.copy2(source, partial_of(kept))
            partial_of(kept).replace(kept)

    def make_subfolders(self) -> None:
        """Makes the folders that hold no result, which a copy or a clean-up may have left out."""
        for folder in (self.logs, self.videos, self.path / "checkpoints"):
            folder.mkdir(exist_ok=True)

    def stored_draft(self) -> Draft:
        """The config in today's form. Until the run has spaces, that holds only what was given."""
        draft = Draft.read(self.config)
        return Draft(upgrade(draft.values), draft.origins) if self.spaces else draft

    def draft(self) -> Draft:
        """The config, with the user's code and data where they are now, or as the run has them."""
        draft = self.stored_draft()
        changes = relocations(draft.values, self.config)
        if isinstance(data := draft.values.get(LOG_KEY), str):
            kept = self._data.absolute() / Path(data).name
            if not os.path.exists(data) and os.path.isfile(kept):  # noqa: PTH110, PTH113
                changes[LOG_KEY] = str(kept)
        draft.update(changes, str(self.config), None)
        unpack_code(draft.values, self.code)
        return Draft(with_kept_environment(with_kept_networks(draft.values)), draft.origins)

    def next_epoch(self, step: int = 1) -> int:
        run = self._read(self._run)
        run["epoch"] += step
        self._write(self._run, run)
        return int(run["epoch"])

    def checkpoint(self, name: str) -> Path:
        return self.path / "checkpoints" / f"{name}.safetensors"

    def numbered_checkpoints(self) -> list[Path]:
        """The `step-N` checkpoints, oldest first."""
        paths = (self.path / "checkpoints").glob("step-*.safetensors")
        steps = {path: path.stem.removeprefix("step-") for path in paths}
        return sorted((p for p in steps if steps[p].isdecimal()), key=lambda p: int(steps[p]))

    @property
    def summary(self) -> dict[str, Any] | None:
        """How the run ended, or None while it is training and after a kill."""
        return upgrade_summary(self._read(self._summary)) if self._summary.exists() else None

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        self._write(self._summary, summary)

    def clear_summary(self) -> None:
        self._summary.unlink(missing_ok=True)

    def announce(self, address: str) -> None:
        write_atomically(self._address, f"{address}\n".encode())

    @property
    def live_address(self) -> str | None:
        """The replay services' addresses, with commas between, if a learner is at work here."""
        return self.last_address if locks.is_held(self._lock_of("learner")) else None

    @property
    def last_address(self) -> str | None:
        """The address that was last announced, for machines that cannot see the folder's locks."""
        return (self._address.exists() and self._address.read_text().strip()) or None

    @property
    def token(self) -> str | None:
        """The token for every call to a launcher's services. Only the run's owner can read it."""
        return _text_of(self._token)

    @property
    def actor_token(self) -> str | None:
        return _text_of(self._actor_token)

    def share_tokens(self, learner: str | None, actor: str | None) -> None:
        """Writes the tokens where only the owner's other processes can read them."""
        for path, token in ((self._token, learner), (self._actor_token, actor)):
            path.unlink(missing_ok=True)
            if token:
                path.touch(0o600, exist_ok=False)
                path.write_text(token)

    @property
    def has_launcher(self) -> bool:
        return locks.is_held(self._lock_of("launcher"))

    def lock(self, owner: str) -> IO[bytes]:
        """Takes a lock, which lasts until the file is closed in every process that has it."""
        try:
            lock = locks.take(self._lock_of(owner))
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}.") from None
        if not lock:
            raise InputError(
                f"{self.path} is being trained by another process. Stop that first, or watch "
                "it with `repertory status`."
            )
        if not self._held or self._held.closed:
            self._held = lock
        return lock

    def _lock_of(self, owner: str) -> Path:
        return self.path / f".{owner}.lock"

    def _read(self, path: Path) -> dict[str, Any]:
        try:
            return dict(json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"Cannot read {path}: {error}. Restore it from a copy.") from None

    def _write(self, path: Path, values: Mapping[str, Any]) -> None:
        write_atomically(path, (json.dumps(values, indent=2) + "\n").encode())


def _text_of(path: Path) -> str | None:
    try:
        return path.read_text()
    except OSError:
        return None


def shard_id(run_id: str, shard: int) -> str:
    """To Redis each shard is a run of its own, so they can share one."""
    return f"{run_id}-{shard}" if shard else run_id
