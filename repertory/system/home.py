"""This user's own folders, which no run's folder refers to."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path


def cache_folder() -> Path:
    """Returns the folder for files that can be made again."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "repertory")
    return Path(os.environ.get("REPERTORY_CACHE") or usual)


def state_folder() -> Path:
    """Returns the private folder for tokens, secrets and what the user trusts."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "repertory")


def read_state(name: str) -> str | None:
    try:
        return (state_folder() / name).read_text()
    except OSError:
        return None


def write_state(name: str, text: str) -> str:
    """Writes a file unless it exists, and returns what it then holds. Raises OSError."""
    path = state_folder() / name
    if not path.exists():
        state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as whole, suppress(FileExistsError):
            whole.write(text)
            whole.flush()
            os.link(whole.name, path)
    return path.read_text()


def delete_state(name: str) -> None:
    with suppress(OSError):
        (state_folder() / name).unlink()
