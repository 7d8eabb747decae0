"""Folders that are renamed, moved or tidied, and runs that would otherwise end without a word."""

import json
import shutil
from pathlib import Path

import pytest

import repertory as rp
from repertory.runs.checkpoint import Checkpoint
from repertory.system.files import require_writable
from tests import shaped_toys
from tests.builders import shaped_toy
from tests.end_to_end.commands import PPO, TD3, flags, lines, repertory, status_when, summary
from tests.waiting import until

NETWORK = "import torch\ndef net(space): return torch.nn.Linear(1, 4)\n"


@pytest.mark.slow
def test_renamed_folder_is_followed_and_a_deleted_one_is_an_error(start, out, tmp_path):
    train = start("repertory", "train", *flags("Match", PPO | {"steps": 10**8}), "--out", out)
    status_when(out, lambda status: status.progress.updates)
    out.rename(moved := tmp_path / "renamed")
    until(lambda: "has moved" in train.output)
    train.child("repertory_learner").kill()
    epoch = status_when(moved, lambda s: s.epoch.number > 1 and s.progress.updates).epoch.number
    train.process.terminate()
    assert f"repertory resume {moved}" in train.finish(130)
    saved = Checkpoint.load(moved / "checkpoints/latest.safetensors")
    assert saved.counters["env_steps"] == summary(moved)["env_steps"] > 0
    assert not out.exists()

    train = start("repertory", "resume", moved)
    status_when(moved, lambda s: s.epoch.number > epoch and s.progress.updates)
    shutil.rmtree(moved)
    train.process.terminate()
    output = train.finish(1)
    assert "Cannot write" in output
    assert "It is saved" not in output


@pytest.mark.slow
def test_moved_project_works_without_the_folders_that_hold_no_result(tmp_path, command):
    (old := tmp_path / "project/code").mkdir(parents=True)
    shutil.copy(shaped_toys.__file__, old / "sim.py")
    (old.parent / "nets.py").write_text(NETWORK)
    keys = TD3 | {"algo.name": "dqn", "steps": 400, "network.module": "nets:net"}
    repertory("train", *flags("code/sim.py:Signs", keys), "--out", "runs/a", cwd=old.parent)
    (tmp_path / "far").mkdir()
    run = old.parent.rename(tmp_path / "far/away") / "runs/a"
    for name in ("logs", "videos"):
        shutil.rmtree(run / name)

    assert "Wrote" in command("dump", run, "--to", "rows.npz").out
    assert json.loads(repertory("evaluate", run, "--json").stdout)["mean_length"] == 4
    shutil.rmtree(run / "logs")
    repertory("resume", run, "--steps", 1000)
    assert summary(run)["env_steps"] >= 1000


@pytest.mark.slow
def test_every_report_of_a_score_says_that_episodes_were_cut(out, command):
    key = "evaluation.max_episode_steps"
    keys = PPO | {"steps": 200, "env.kwargs.flaw": "endless", key: 20}
    trained = repertory("train", *flags(shaped_toy("Flawed"), keys), "--out", out).stdout
    assert "10 of 10 episodes had not ended after 20 steps" in trained
    assert f"(episodes cut at {key})" in trained.partition("Its best checkpoint")[2]
    assert [
        line["cut_episodes"] for line in lines(out / "metrics.jsonl") if "evaluation_return" in line
    ] == [10]
    for arguments in (["evaluate", out], ["status", out], ["runs", out]):
        assert key in command(*arguments).out
    assert json.loads(command("evaluate", out, "--episodes", 3, "--json").out)["cut_episodes"] == 3
    command("plot", out, "--out", "plot.svg")
    assert key in Path("plot.svg").read_text()


@pytest.mark.slow
def test_run_without_an_update_says_so_with_the_cure(out):
    keys = TD3 | {"episodes": 5, "algo.warmup_steps": 5000}
    printed = repertory("train", *flags("Match", keys), "--out", out, status=3).stdout
    assert ("The run ended untrained" in printed, summary(out)["status"]) == (True, "untrained")
    assert (
        "5,000 steps of algo.warmup_steps, and a batch more. Resume it with more `episodes`"
        in printed
    )


@pytest.mark.slow
def test_exception_of_the_progress_callback_is_recorded(out):
    def progress(_):
        raise KeyError

    with pytest.raises(KeyError):
        rp.train("cartpole-ppo", out=out, progress=progress)
    assert summary(out)["status"] == "failed"
    assert summary(out)["error"].endswith("raise KeyError\nKeyError")


def test_file_at_a_url_is_refused_and_makes_no_folder(tmp_path):
    with pytest.raises(rp.InputError, match=r"gs://bucket/a\.npz is a URL"):
        require_writable(Path("gs://bucket/a.npz"))
    assert list(tmp_path.iterdir()) == []
