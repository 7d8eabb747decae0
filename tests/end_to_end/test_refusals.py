"""Bad input exits with 2, in a few lines, and leaves nothing behind."""

import json

import pytest

import repertory as api
from repertory.runs.folder import RunFolder
from tests.end_to_end.commands import flags, repertory
from tests.ports import free_address
from tests.toys import Toy


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train"], "No environment is named"),
        (["train", "cartpole-ppo", "--steps", "many"], "--steps: steps must be a whole number"),
        (["train", "cartpole-ppo", "--set", "algo.pases=2"], "Did you mean algo.passes?"),
        (["train", "--env", "CartPole-v1", "--algo", "td3"], "use --algo ppo"),
        (["train", "cartpole-ppo", "--device", "cuda:99"], "Use --device cpu"),
        (["train", "cartpole-ppo", "--actors", "0"], "needs at least 1"),
        (["train", "cartpole-ppo", "--redis", "unix:///no/such.sock"], "Redis does not answer"),
        (
            ["train", "pendulum-td3", "--set", "replay={rows: 1e12, bytes: 900TB}"],
            "Lower replay.rows or replay.bytes",
        ),
        (["check", "--env", "CarRacing-v2"], "Use CarRacing-v3"),
        (["check", "pendulum-td3", "--set", "algo.max_gradient_norm=.nan"], "must be a finite"),
        (["resume", "."], "has no run.json"),
        (["status", "nowhere"], "is no folder"),
        (["presets", "pendulum"], "Did you mean pendulum-td3?"),
    ],
)
def test_refusal_names_the_cause_and_leaves_nothing(tmp_path, arguments, message):
    result = repertory(*arguments, status=2)
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert list(tmp_path.iterdir()) == []


def test_out_that_holds_a_run_points_to_resume_and_is_left_alone(out):
    RunFolder(out).create()
    before = {path: path.stat().st_mtime_ns for path in out.rglob("*")}
    refusal = repertory("train", "cartpole-ppo", "--out", out, status=2).stderr
    assert f"repertory resume '{out}'" in refusal
    assert {path: path.stat().st_mtime_ns for path in out.rglob("*")} == before


def test_folder_of_a_newer_format_is_refused_by_name(out):
    RunFolder(out).create()
    (out / "run.json").write_text(json.dumps({"format": 2}))
    assert "has format 2" in repertory("resume", out, status=2).stderr


def test_password_is_not_repeated():
    result = repertory(
        "train", "cartpole-ppo", "--redis", f"redis://:hunter2@{free_address()}", status=2
    )
    assert "hunter2" not in result.stdout + result.stderr


def test_check_describes_what_it_found(tmp_path):
    assert (
        "actions Discrete(3, start=-1)"
        in repertory("check", *flags("Faulty", {"env.kwargs.every": 3})).stdout
    )
    assert list(tmp_path.iterdir()) == []


def test_class_that_actors_cannot_import_is_refused_with_the_cure():
    class InANotebook(Toy):
        pass

    with pytest.raises(api.InputError, match="Put it in one, such as my_env"):
        api.train(env=InANotebook)


def test_replay_service_stays_on_loopback_unless_told_otherwise(start):
    assert "add --insecure" in start("repertory-replay", "--listen", "0.0.0.0:0").finish(2)
