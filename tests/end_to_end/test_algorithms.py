"""Each algorithm, and each config of the manual, through real processes and a real Redis."""

import json
import re
from contextlib import nullcontext
from pathlib import Path

import av
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import repertory as api
from repertory.runs.checkpoint import Checkpoint
from tests.builders import toy
from tests.end_to_end.commands import FEW_UPDATES, PPO, TD3, flags, lines, repertory, summary
from tests.fork_server import cold

ROOT = Path(__file__).parents[2]
MIGRATIONS = dict(
    re.findall(
        r"## ([^\n]+)\n[^#]*?```yaml\n(.*?)```", (ROOT / "docs/migrating.md").read_text(), re.S
    )
)
BUFFER = {**TD3, "algo.updates_per_step": 0.5, "replay.prioritized": True, "algo.n_step": 2}
R2D2 = {**BUFFER, "network.lstm": 8, "algo.sequence_length": 4, "algo.burn_in": 2}
A2C = {**PPO, "algo.learning_rate": 0.003, "algo.gamma": 0, "algo.normalize_advantages": True}
DISCRETE = {"env.kwargs.actions": "discrete"}


@pytest.mark.parametrize(
    ("algo", "name", "keys", "target"),
    [
        ("a2c", "Match", A2C | {"collect.block_length": 8}, 4.5),
        ("impala", "Forbidden", PPO | {"collect.block_length": 8}, 6),
        ("dqn", "Recall", R2D2 | {"algo.gamma": 0.9, "algo.epsilon_decay_steps": 1000}, 1),
        ("ddpg", "Match", BUFFER | {"algo.noise": "ornstein-uhlenbeck"}, 4.5),
        ("sac", "Match", BUFFER, 4.5),
        (f"{ROOT}/examples/reinforce.py:REINFORCE", "Match", PPO | DISCRETE, 5),
    ],
    ids=["a2c", "impala", "dqn", "ddpg", "sac", "own"],
)
def test_algorithm_finds_the_optimum(out, algo, name, keys, target):
    """The optimum is 5 for Match, 6 for Forbidden and 1 for Recall. test_training has the rest."""
    keys = keys | {"algo.name": algo, "target_return": target, "evaluation.every": 500}
    repertory("train", *flags(name, keys), "--steps", 100_000, "--out", out)
    assert summary(out)["reason"] == "target_return"
    assert json.loads(repertory("evaluate", out, "--json").stdout)["mean_return"] >= 0.95 * target


@pytest.mark.parametrize(
    "keys", [PPO, R2D2 | DISCRETE | FEW_UPDATES | {"algo.name": "dqn"}], ids=["ppo", "dqn"]
)
def test_lockstep_gives_the_same_weights_for_a_seed_with_any_number_of_actors(tmp_path, keys):
    keys = keys | {"evaluation": {"every": 300, "roll_back": 0}, "normalize.observations": True}
    results = []
    for number, (seed, actors) in enumerate([(1, 1), (1, 3), (2, 1)]):
        out = tmp_path / str(number)
        options = ["--seed", seed, "--actors", actors, "--steps", 1000, "--out", out]
        with cold() if number == 0 else nullcontext():  # With a hash seed of its own.
            repertory("train", *flags("Match", keys), "--lockstep", *options)
        parts = [
            Checkpoint.load(out / f"checkpoints/{n}.safetensors").parts for n in ("latest", "best")
        ]
        results.append((parts, lines(out / "episodes.jsonl")))
    np.testing.assert_equal(results[0], results[1])
    first, other = (results[n][0][0]["policy"]["network.layers.0.weight"] for n in (0, 2))
    assert not np.array_equal(first, other)


def test_run_stops_early_and_leaves_videos_diagnostics_and_weights_to_start_from(out):
    keys = {
        "env.kwargs.balls": 2,
        "algo.learning_rate": 1e-12,
        "collect": {"streams": 4, "block_length": 16},
        "evaluation": {"every": 200, "patience": 3, "min_gain": 2},
        "video_steps": 300,
        "tensorboard": True,
        "log_steps": 200,
    }
    catch = f"{ROOT}/examples/catch.py:Catch"
    run = api.train(env=catch, overrides=keys, out=out, lockstep=True)
    assert (run.reason, run.env_steps // 200) == ("patience", 4)
    assert "stopped rising" in repertory("status", out).stdout
    with av.open(min((out / "videos").iterdir())) as video:
        assert len(list(video.decode(video=0))) == 1 + 2 * 11

    board = EventAccumulator(str(out / "tensorboard")).Reload()
    logged = [line for line in lines(out / "metrics.jsonl") if "info/miss" in line]
    assert len(logged) >= 3
    shown = {event.step: event.value for event in board.Scalars("info/miss")}
    assert shown == pytest.approx({line["env_steps"]: line["info/miss"] for line in logged})
    assert board.Scalars("training/entropy")[-1].value == pytest.approx(np.log(3), abs=0.01)
    assert board.Scalars("weights_from_initial/policy.torso.cnns.0.layers.0")
    repertory("plot", out)
    assert (out / "plot.png").stat().st_size > 10_000

    warm = api.train(env=catch, overrides={"warm_start": str(out)}, steps=1, seed=5)
    start = Checkpoint.load(warm.path / "checkpoints/initial.safetensors").parts["policy"]
    np.testing.assert_equal(
        start, Checkpoint.load(out / "checkpoints/best.safetensors").parts["policy"]
    )


def test_users_algorithm_that_raises_shows_its_traceback_once(out, tmp_path):
    code = (ROOT / "examples/reinforce.py").read_text()
    (tmp_path / "mine.py").write_text(code.replace("loss = -(", "loss = 1 / 0 -("))
    arguments = ["--env", toy("Forbidden"), "--algo", "mine.py:REINFORCE", "--out", out]
    error = repertory("train", *arguments, status=1).stderr
    assert (error.count("ZeroDivisionError"), error.count("mine.py")) == (1, 1)


def test_every_section_of_the_migration_guide_has_a_config():
    assert len(MIGRATIONS) == (ROOT / "docs/migrating.md").read_text().count("\n## ") > 4


@pytest.mark.parametrize("title", MIGRATIONS)
def test_config_of_the_migration_guide_trains(title, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "run.yaml").write_text(MIGRATIONS[title])
    brief = {"evaluation": {"max_episode_steps": 20, "final_episodes": 2}}
    run = api.train("run.yaml", steps=1200, overrides=brief)
    assert (run.status, run.reason) == ("finished", "steps")
    assert run.updates > 0
