"""Environments that misbehave."""

import pytest

from tests.end_to_end.commands import PPO, flags, lines, repertory, summary

# The check plays about ten episodes of each copy, so it does not get this far.
LATE = {"env.kwargs.every": 30, "steps": 3000, **PPO}


def test_exception_now_and_then_is_shown_and_training_goes_on(out):
    result = repertory("train", *flags("Faulty", LATE), "--out", out)
    assert "ValueError: the gearbox jammed. The copy was rebuilt" in result.stdout
    assert {episode["length"] for episode in lines(out / "episodes.jsonl")} == {5}
    assert summary(out)["best_return"] == 5


@pytest.mark.parametrize("when", ["check", "actors"])
def test_exception_every_time_fails_the_run_with_the_users_traceback_once(out, when):
    keys = {**PPO, "env.kwargs.length": 100, "env.kwargs.at": 3 if when == "check" else 90}
    result = repertory("train", *flags("Faulty", keys), "--actors", 2, "--out", out, status=1)
    shown = result.stdout + result.stderr
    assert shown.count("Traceback") == shown.count('raise ValueError("the gearbox jammed")') == 1
    assert summary(out)["status"] == "failed" if when == "actors" else not out.exists()


@pytest.mark.parametrize(
    ("fault", "message"), [("hang", "hung in step"), ("segfault", "was killed by SIGSEGV")]
)
def test_actor_that_hangs_or_crashes_is_replaced(out, tmp_path, fault, message):
    keys = {
        **LATE,
        "env.timeout": 3,
        "env.kwargs": {"fault": fault, "once": str(tmp_path / "once")},
    }
    shown = repertory("train", *flags("Faulty", keys), "--actors", 1, "--out", out).stdout
    assert f"actor-1 {message}" in shown
    assert "and was replaced" in shown
    assert summary(out)["env_steps"] >= 3000


@pytest.mark.parametrize(
    ("workers", "reason"),
    [(False, "has died 3 times with no progress"), ("auto", "its worker was killed by SIGSEGV")],
)
def test_copies_that_all_keep_crashing_end_the_run_with_the_reason(out, workers, reason):
    kwargs = {"fault": "segfault", "length": 100, "at": 90}
    keys = {**PPO, "collect.block_length": 200, "env.kwargs": kwargs, "collect.workers": workers}
    result = repertory("train", *flags("Faulty", keys), "--actors", 1, "--out", out, status=1)
    assert reason in result.stderr
    assert summary(out)["status"] == "failed"


def test_hang_in_the_check_is_reported():
    keys = {"env.kwargs.fault": "hang", "env.timeout": 1}
    assert "The check hung in step" in repertory("check", *flags("Faulty", keys), status=1).stderr


def test_each_copy_gets_an_index_of_its_own(out, tmp_path):
    keys = {**PPO, "env.kwargs.log": str(tmp_path / "made"), "steps": 500}
    repertory("train", *flags("Logged", keys), "--actors", 1, "--out", out)
    checked, *trained = [line.split()[0] for line in (tmp_path / "made").read_text().splitlines()]
    assert (checked, sorted(trained)) == ("0", list("01234567"))


def test_single_instance_is_made_once_and_scored_by_its_training_episodes(out, tmp_path):
    env = {"kwargs": {"log": str(tmp_path / "made")}, "single_instance": True}
    keys = {**PPO, "env": env, "collect.streams": 1, "evaluation.every": 500, "target_return": 4.5}
    repertory("train", *flags("Logged", keys), "--out", out)
    assert len((tmp_path / "made").read_text().splitlines()) == 1
    assert summary(out)["reason"] == "target_return"
    repertory("resume", out, "--steps", summary(out)["env_steps"] + 100)
    assert len((tmp_path / "made").read_text().splitlines()) == 2
