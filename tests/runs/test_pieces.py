"""Logs and the buffer reach a URL as they grow, for bytes in line with their size."""

import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import redis
from fsspec.implementations.local import LocalFileSystem

from repertory.deploy.local.processes import ProcessGroup
from repertory.deploy.local.redis_server import RedisServer, find_server
from repertory.runs import lease, mirror
from repertory.runs.fetching import checkpoint_files, fetched
from repertory.runs.folder import RunFolder
from repertory.runs.mirror import Mirror
from repertory.runs.store import Store
from tests.runs.test_mirror import save
from tests.waiting import until


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.setattr(mirror, "_PAUSE_SECONDS", 600)
    for name, seconds in {"RENEW": 600, "_STALE": 0.01, "_SETTLE": 0.01}.items():
        monkeypatch.setattr(lease, f"{name}_SECONDS", seconds)
    return f"file://{tmp_path}/run"


@pytest.fixture
def trainer(url, tmp_path_factory):
    """Opens the run on an empty disk. One that is not closed is as good as killed."""

    def start():
        place = tmp_path_factory.mktemp("disk") / "run"
        (opened := Mirror(Store(url), place, print, threading.Event())).open()
        save(place, b"weights")
        return opened

    return start


@contextmanager
def redis_on(path):
    group, folder = ProcessGroup(), RunFolder(path)
    folder.make_subfolders()
    try:
        with folder.lock("launcher") as lock:
            server = RedisServer(group, find_server()[0], folder, True, lock)
            server.wait_until_listening()
            with redis.Redis.from_url(server.url) as client:
                until(client.ping, ignoring=redis.BusyLoadingError)
                yield client
    finally:
        group.close()


def append(path, content):
    with path.open("ab") as file:
        file.write(content)


def test_log_costs_bytes_in_line_with_its_length_and_ends_as_one_file(
    url, trainer, tmp_path, monkeypatch
):
    sent, put = [], LocalFileSystem.put_file

    def counting(self, source, target, **keys):
        sent.append(Path(source).stat().st_size)
        put(self, source, target, **keys)

    monkeypatch.setattr(LocalFileSystem, "put_file", counting)
    first, rng, written = trainer(), np.random.default_rng(0), b""
    for _ in range(300):
        append(first.folder.metrics, line := rng.bytes(100))
        written += line
        first.push()
    # A line goes by itself, among 16, and among 256. In whole files it would go 150 times.
    assert sum(sent) < 3 * len(written)
    assert len(Store(url).names()) < 30
    with fetched(url, "*.jsonl") as copy:
        assert (copy / "metrics.jsonl").read_bytes() == written

    second = trainer()
    append(second.folder.metrics, b"more")
    second.close()
    assert (tmp_path / "run/metrics.jsonl").read_bytes() == written + b"more"
    assert not [name for name in Store(url).names() if "/." in f"/{name}"]


def test_log_that_was_cut_back_and_has_grown_again_is_not_pieced_together_wrongly(url, trainer):
    running = trainer()
    for content in (b"one", b"one two", b"one three", b"one three four"):
        running.folder.metrics.write_bytes(content)
        running.push()
        with fetched(url, "*.jsonl") as copy:
            assert (copy / "metrics.jsonl").read_bytes() == content


@pytest.mark.slow
def test_buffer_outlives_a_kill_also_after_redis_has_rewritten_it(url, trainer, monkeypatch):
    monkeypatch.setattr(mirror, "_PAUSE_SECONDS", 0.02)
    killed = trainer()

    def is_stored(word):
        with fetched(url, "redis/*/*") as copy:
            files = [file.read_bytes() for file in copy.glob("redis/*/*.aof")]
            return len(files) == 2 and word.encode() in files[0] + files[1]

    with redis_on(killed.folder.path) as client:
        for number in range(6):
            client.set(f"block-{number}", number)
            if number == 2:
                client.bgrewriteaof()
                until(lambda: client.info("persistence")["aof_base_size"])
            until(lambda number=number: is_stored(f"block-{number}"))
    killed._has_trained.set()
    killed._buffer_uploader.join()

    successor = trainer()
    with redis_on(successor.folder.path) as client:
        assert client.mget(f"block-{n}" for n in range(6)) == [b"%d" % n for n in range(6)]
    successor.close()


def test_code_comes_with_a_checkpoint_and_data_with_a_resume(url, trainer):
    first = trainer()
    names = ["code/sim/deep/net.py", "code/.settings", "versions.json", "data/shown.npz"]
    for name in names:
        (first.folder.path / name).parent.mkdir(parents=True, exist_ok=True)
        (first.folder.path / name).write_text(name)
    first.close()

    def found_in(folder):
        return [name for name in names if (folder / name).exists()]

    with fetched(url) as copy:
        assert found_in(copy) == []
    with fetched(url, *checkpoint_files(None)) as copy:
        assert found_in(copy) == names[:3]
    with fetched(f"{url}/checkpoints/latest.safetensors") as file:
        assert file.read_bytes() == b"weights"
        assert found_in(file.parents[1]) == names[:3]
    second = trainer()
    assert found_in(second.folder.path) == names
    second.close()
