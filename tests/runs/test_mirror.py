"""A run at a URL, through a store that can be made to fail."""

import shutil
import threading
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem

from repertory.errors import InputError, RunError
from repertory.runs import lease, mirror
from repertory.runs.fetching import fetched
from repertory.runs.folder import RunFolder
from repertory.runs.mirror import working_folder
from repertory.system.urls import url_in
from tests.waiting import until


class Flaky(LocalFileSystem):
    """While it is down, an upload leaves half a file."""

    protocol = "flaky"
    is_down = False
    arrived = ()

    @classmethod
    def _strip_protocol(cls, path):
        return LocalFileSystem._strip_protocol(str(path).removeprefix("flaky://"))

    def put_file(self, source, target, **_):
        content = Path(source).read_bytes()
        Path(target).write_bytes(content[: len(content) // 2] if Flaky.is_down else content)
        if Flaky.is_down:
            raise ConnectionError("the line is cut")

    def mv(self, source, target):
        super().mv(source, target)
        Flaky.arrived += (Path(target).name,) * (Path(target).name != lease.NAME)


@pytest.fixture
def remote(tmp_path, monkeypatch):
    fsspec.register_implementation("flaky", Flaky, clobber=True)
    monkeypatch.setattr(Flaky, "is_down", False)
    monkeypatch.setattr(Flaky, "arrived", ())
    for module, name in [(mirror, "_PAUSE"), (mirror, "_LAST_TRY"), (lease, "RENEW")]:
        monkeypatch.setattr(module, f"{name}_SECONDS", 0.02)
    monkeypatch.setattr(lease, "_SETTLE_SECONDS", 0.01)
    return tmp_path / "run"


def training(remote, warn=print, stop=None):
    return working_folder(f"flaky://{remote}", False, warn, stop or threading.Event())


def save(path, content):
    folder = RunFolder(path)
    if not folder.exists():
        folder.create()
        folder.settle({"env": {"id": "CartPole-v1"}}, None)
    folder.checkpoint("latest").write_bytes(content)
    return folder


def test_cut_upload_keeps_the_last_checkpoint_and_training_says_so_and_catches_up(remote):
    said, latest = [], remote / "checkpoints/latest.safetensors"
    with training(remote, said.append) as path:
        save(path, b"first")
        until(lambda: latest.read_bytes() == b"first", ignoring=OSError)
        Flaky.is_down = True
        save(path, b"second")
        until(lambda: said)
        assert latest.read_bytes() == b"first"
        Flaky.is_down = False
        until(lambda: len(said) == 2)
    assert latest.read_bytes() == b"second"
    assert "the line is cut. Training goes on" in said[0]
    assert said[1].endswith("is up to date again.")
    assert not path.exists()


def test_files_that_name_others_arrive_after_them(remote, monkeypatch):
    monkeypatch.setattr(mirror, "_PAUSE_SECONDS", 600)
    with training(remote) as path:
        folder = save(path, b"weights")
        folder.metrics.write_text("{}")
        folder.write_summary({})
    data = ["history.jsonl", "metrics.jsonl", "versions.json", "latest.safetensors"]
    assert list(Flaky.arrived) == [*data, "config.yaml", "run.json", "summary.json"]


def test_stored_buffer_stays_until_the_run_stops_with_another(remote):
    for name in ("redis/aof/1.aof", "redis/aof/2.aof"):
        with training(remote) as path:
            shutil.rmtree(path / "redis", ignore_errors=True)  # As a rewrite does.
            (path / name).parent.mkdir(parents=True)
            (path / name).touch()
            save(path, name.encode())
            latest = remote / "checkpoints/latest.safetensors"
            until(lambda name=name, at=latest: at.read_text() == name, ignoring=OSError)
            before = [file.name for file in remote.glob("redis/*/*")]
    assert (before, [file.name for file in remote.glob("redis/*/*")]) == (["1.aof"], ["2.aof"])


def test_run_that_cannot_be_uploaded_at_its_end_is_kept_here(remote):
    def train():
        with training(remote) as path:
            Flaky.is_down = True
            save(path, b"weights")

    with pytest.raises(RunError, match=r"the line is cut\. The run.*is kept in") as failure:
        train()
    kept = RunFolder.existing(Path(str(failure.value).split()[-1].rstrip(".")))
    assert kept.checkpoint("latest").read_bytes() == b"weights"
    assert kept.location == kept.path
    shutil.rmtree(kept.path.parent)


def test_trainer_that_was_taken_over_stops_and_writes_no_more(remote):
    def train(stop):
        with training(remote, stop=stop) as path:
            until(lambda: (remote / lease.NAME).write_text("another") and stop.wait(0.05))
            save(path, b"late")

    with pytest.raises(RunError, match="Another process has taken over") as failure:
        train(threading.Event())
    assert [path.name for path in remote.iterdir()] == [lease.NAME]
    shutil.rmtree(Path(str(failure.value).split()[-1]).parent)


def test_second_trainer_is_refused_and_the_first_goes_on(remote):
    with training(remote) as path:
        with pytest.raises(InputError, match="being trained by another"), training(remote):
            pass
        save(path, b"weights")
    assert RunFolder.existing(remote).checkpoint("latest").exists()


def test_moved_code_is_sought_where_the_user_is(remote, tmp_path, monkeypatch):
    save(remote, b"").settle({"env": {"id": "/gone/project/sim/env.py:Env"}}, None)
    (tmp_path / "here/sim").mkdir(parents=True)
    (tmp_path / "here/sim/env.py").touch()
    monkeypatch.chdir(tmp_path / "here")
    with fetched(f"flaky://{remote}") as path:
        assert RunFolder(path).draft().config.env.id == f"{tmp_path}/here/sim/env.py:Env"


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("s3://key:hunter2@bucket/run", "holds a password"),
        ("az://box/run?sig=hunter2", "holds a password or a query"),
        ("s4://bucket/run", "knows no s4://"),
        ("gs://bucket/run", "needs a package that is missing"),
        ("file:///runs/*", "for patterns"),
    ],
)
def test_url_that_cannot_work_is_refused_without_its_secret(command, url, complaint):
    error = command("train", "cartpole-ppo", "--out", url, status=2).err
    assert complaint in error
    assert "hunter2" not in error


def test_urls_are_told_from_paths_and_addresses():
    assert url_in("S3://bucket/run/") == url_in(Path("s3://bucket/run")) == "s3://bucket/run"
    assert url_in(Path("file:///runs/a")) == "file:///runs/a"
    assert [url_in(text) for text in ("runs/a:b", "localhost:50051", "C:/runs")] == [None] * 3
