"""A trainer that stalls in an upload, and is taken over meanwhile."""

import shutil
import tempfile
import threading
from pathlib import Path

import pytest
from fsspec.implementations.local import LocalFileSystem

from repertory.errors import RunError
from repertory.runs import lease, mirror
from repertory.runs.mirror import Mirror
from repertory.runs.store import Store
from tests.runs.test_mirror import save

LATEST = "checkpoints/latest.safetensors"


class Stall:
    """Holds up one request of the latest checkpoint's upload."""

    def __init__(self):
        self.is_armed = False
        self.has_begun, self.is_over = threading.Event(), threading.Event()

    def at(self, name):
        if self.is_armed and "latest.safetensors" in name:
            self.is_armed = False
            self.has_begun.set()
            assert self.is_over.wait(60)


def take_over(url, stall, monkeypatch, is_first=False):
    """Returns the checkpoint that the store has once the stalled request has gone through."""
    monkeypatch.setattr(mirror, "_PAUSE_SECONDS", 600)
    for name, seconds in {"RENEW": 600, "_STALE": 0.01, "_SETTLE": 0.01}.items():
        monkeypatch.setattr(lease, f"{name}_SECONDS", seconds)
    endings = []

    def trainer():
        place = Path(tempfile.mkdtemp(), "run")
        (opened := Mirror(Store(url), place, print, threading.Event())).open()
        return opened

    def stop_late():
        try:
            stalled.close()
        except RunError as error:
            endings.append(str(error))

    stalled = trainer()
    checkpoint = save(stalled.folder.path, b"early").checkpoint("latest")
    if is_first:
        checkpoint.unlink()
    stalled.push()
    save(stalled.folder.path, b"stalled")
    stall.is_armed = True
    (stopping := threading.Thread(target=stop_late)).start()
    assert stall.has_begun.wait(60)
    successor = trainer()
    successor.folder.make_subfolders()
    save(successor.folder.path, b"successor")
    successor.push()
    stall.is_over.set()
    stopping.join()
    stored = Store(url).read(LATEST)
    successor.close()
    shutil.rmtree(stalled.folder.path.parent, ignore_errors=True)
    assert stored != b"successor" or "Another process has taken over" in endings[0]
    return stored


@pytest.mark.parametrize("step", ["put_file", "mv"])
def test_store_without_conditions_keeps_the_successors_checkpoint(tmp_path, monkeypatch, step):
    stall, call = Stall(), getattr(LocalFileSystem, step)

    def stalling(self, source, target, **keys):
        stall.at(target)
        return call(self, source, target, **keys)

    monkeypatch.setattr(LocalFileSystem, step, stalling)
    assert take_over(f"file://{tmp_path}/run", stall, monkeypatch) == b"successor"
