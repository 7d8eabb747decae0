import os
import resource

import numpy as np
import pytest

import repertory
from repertory.errors import InputError, RunError
from repertory.runs.checkpoint import Checkpoint, checkpoint_path, save_latest, starting_point
from repertory.runs.folder import RunFolder
from repertory_learner.reporting.records import Records
from tests.builders import evaluate, fit, plan_for, toy


def checkpoint(value):
    return Checkpoint("{}", "{}", {"env_steps": value}, {"policy": {"w": np.full(99, value)}})


def test_failed_save_leaves_the_previous_checkpoint_whole(tmp_path, monkeypatch):
    checkpoint(1).save(tmp_path / "c")

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(RunError, match="No space left"):
        checkpoint(2).save(tmp_path / "c")
    assert Checkpoint.load(tmp_path / "c").counters == {"env_steps": 1}
    assert [path.name for path in tmp_path.iterdir()] == ["c"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-10], "is damaged"),
        (lambda data: data[:-10] + b"x" + data[-9:], "checksum does not match"),
        (lambda data: data.replace(b'steps\\": 1', b'steps\\": 7'), "checksum does not match"),
        (lambda data: (2**42).to_bytes(8, "little") + data[8:], "is damaged"),
        (lambda data: data.replace(b'"format":"2"', b'"format":"3"'), "has format 3"),
    ],
)
def test_unreadable_checkpoint_is_refused_with_the_cause(tmp_path, damage, message):
    checkpoint(1).save(tmp_path / "c")
    (tmp_path / "c").write_bytes(damage((tmp_path / "c").read_bytes()))
    with pytest.raises(InputError, match=message):
        Checkpoint.load(tmp_path / "c")


@pytest.fixture
def folder(tmp_path):
    (folder := RunFolder(tmp_path)).create()
    for steps in (1, 2, 3):
        save_latest(checkpoint(steps), folder)
    return folder


def test_full_disk_in_mid_write_leaves_both_checkpoints_as_they_were(folder):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        with pytest.raises(RunError, match="Cannot write"):
            save_latest(checkpoint(4), folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    found = {p.stem: Checkpoint.load(p).counters for p in folder.checkpoint("x").parent.iterdir()}
    assert found == {"latest": {"env_steps": 3}, "previous": {"env_steps": 2}}


def test_damaged_checkpoints_give_way_in_order_until_none_is_left(folder):
    checkpoint(1).save(folder.checkpoint("best"))
    for name, steps in (("latest", 2), ("previous", 1)):
        folder.checkpoint(name).write_bytes(b"")
        warnings = []
        assert starting_point(folder, warnings.append).counters == {"env_steps": steps}
        assert f"{name}.safetensors is damaged" in warnings[-1]
    folder.checkpoint("best").write_bytes(b"")
    with pytest.raises(InputError, match=r"latest\.safetensors is damaged"):
        starting_point(folder)


def test_damaged_best_gives_way_to_the_latest_unless_it_is_asked_for(folder):
    folder.checkpoint("best").write_bytes(b"")
    assert checkpoint_path(folder.path, None).stem == "latest"
    with pytest.raises(InputError, match="is damaged"):
        repertory.load(folder.path, checkpoint="best")


def test_newer_format_is_refused_and_no_older_checkpoint_stands_in(folder):
    latest = folder.checkpoint("latest")
    latest.write_bytes(latest.read_bytes().replace(b'"format":"2"', b'"format":"3"'))
    with pytest.raises(InputError, match="has format 3"):
        starting_point(folder)


def test_loading_and_evaluating_use_the_saved_normaliser(tmp_path):
    """The signs are 999 and 1001 here, which only a normalised network tells apart."""
    wrapper = {"id": toy("shifted"), "kwargs": {"by": 1000}}
    keys = {"env__wrappers": [wrapper], "algo__learning_rate": 0.01, "collect__block_length": 16}
    path = tmp_path / "c.safetensors"
    fit(plan_for("Match", {"actions": "discrete"}, **keys), 15).checkpoint().save(path)
    policy = repertory.load(path)
    assert [policy.act([999.0]), policy.act([1001.0])] == [-1, 1]
    assert evaluate(path, episodes=20, seed=0)[0]["mean_return"] == 5
    with pytest.raises(InputError, match=r"has shape \(2,\)"):
        policy.act([1.0, 2.0])
    with pytest.raises(InputError, match=r"observation\[0\] is nan"):
        policy.act([np.nan])


def test_half_line_that_a_kill_left_is_removed(tmp_path):
    folder = RunFolder(tmp_path)
    folder.episodes.write_text('{"return": 1}\n{"retu')
    Records(folder).close()
    assert folder.episodes.read_text() == '{"return": 1}\n'
