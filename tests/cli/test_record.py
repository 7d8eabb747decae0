import json
from pathlib import Path

import numpy as np
import pytest

import repertory
from repertory.config.trust import all_claims, trust
from repertory.errors import InputError
from repertory.experience.npz import write_npz
from repertory_learner.training import Training
from tests.builders import CPU, game, plan_for, shaped_toy
from tests.export import subjects

RUN = "run.safetensors"
STEP, FIRST, TERMINATED, TRUNCATED, CUT, ACTS, WAITS = 1, 2, 4, 8, 16, 32, 64


@pytest.fixture
def record(command):
    def run(plan, episodes, *flags):
        Training(plan, CPU).checkpoint().save(Path(RUN))
        printed = command(
            "evaluate", RUN, "--episodes", episodes, "--record", "out/e.npz", "--json", *flags
        )
        assert printed.err.endswith("Wrote out/e.npz\n")
        assert [path.name for path in Path("out").iterdir()] == ["e.npz"]
        with np.load("out/e.npz", allow_pickle=False) as file:
            arrays = dict(file)
        assert arrays["episodes/return"].tolist() == json.loads(printed.out)["returns"]
        return arrays

    return run


def changed(plan, **kwargs):
    """With arguments that would not get past a run's first check of its environment."""
    env = plan.config.env.model_copy(update={"kwargs": kwargs})
    object.__setattr__(plan, "config", plan.config.model_copy(update={"env": env}))
    trust(all_claims(plan.config.model_dump(mode="json"), None))
    return plan


def test_rows_are_the_episodes_in_the_order_of_their_seeds(record):
    kwargs = {"length": 3, "stagger": -1, "ending": "terminated"}
    rows = record(plan_for("Counting", kwargs, collect__streams=2), 3, "--seed", 7)
    assert rows["format"] == 1
    assert rows["observation"][:, 0].tolist() == [0, 1, 2, 3, 0, 1, 2, 0, 1, 2, 3]
    assert rows["reward"].tolist() == [0, 1, 2, 0, 0, 1, 0, 0, 1, 2, 0]
    long, short = [FIRST | STEP, STEP, STEP, TERMINATED], [FIRST | STEP, STEP, TERMINATED]
    assert rows["flags"].tolist() == long + short + long
    assert rows["episodes/start"].tolist() == [0, 4, 7]
    assert rows["episodes/length"].tolist() == [3, 2, 3]
    assert rows["episodes/seed"].tolist() == [7, 8, 9]
    assert rows["episodes/return"].tolist() == [3, 1, 3]
    assert json.loads(str(rows["spaces"]))["action"]["type"] == "Box"


@pytest.mark.parametrize("agent", ["", "/1"])
def test_nested_actions_and_lists_are_recorded_by_their_parts(record, agent):
    name, kwargs = ("Duo", {"name": "Dispatch"}) if agent else ("Dispatch", {})
    rows = record(plan_for(shaped_toy(name), kwargs, env__max_items=5), 3)
    steps = rows["flags"] & STEP != 0
    assert set(rows[f"action{agent}/lever"][steps]) <= {-1, 0, 1}
    np.testing.assert_allclose(rows[f"action{agent}/rest/0"][steps], 4, atol=0.5)
    jobs = rows[f"observation{agent}/jobs"].reshape(15 * 5, 3)
    kinds = {(0, 0, 0), *((1, urgent, kg) for urgent in (3, 4) for kg in (100, 900))}
    assert set(map(tuple, jobs.tolist())) == kinds


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_vector_environment_leaves_no_idle_rows(record, mode):
    rows = record(plan_for("counting_vector", {"mode": mode}), 2)
    assert rows["observation"][:, 0].tolist() == [0, 1, 2, 3, 0, 1, 2, 3, 4]
    assert rows["reward"].tolist() == [0, 1, 2, 0, 0, 1, 2, 3, 0]
    assert rows["flags"].tolist() == [3, 1, 1, TRUNCATED, 3, 1, 1, 1, TRUNCATED]


def test_seed_and_actions_repeat_an_episode(record):
    kwargs = {"sees": "mixed", "does": "choices", "masked": True}
    rows = record(plan_for(f"{subjects.__file__}:Sampled", kwargs), 2)
    policy, env = repertory.load(RUN), subjects.Sampled(**kwargs)
    assert (rows["action"].dtype, rows["observation/arm/ticks"].dtype) == (np.int32, np.int16)
    for start, seed in zip(rows["episodes/start"], rows["episodes/seed"], strict=True):
        observation, info = env.reset(seed=int(seed))
        for row in range(start, start + subjects.LENGTH + 1):
            assert (rows["observation/arm/angles"][row] == observation["arm"]["angles"]).all()
            assert (rows["observation/pair/0"][row] == observation["pair"][0]).all()
            assert (rows["action_mask"][row] == info["action_mask"]).all()
            action = policy.act(observation, **info) if rows["flags"][row] & STEP else 0
            assert (rows["action"][row] == action).all()
            observation, *_, info = env.step(action)


def test_episode_that_the_evaluation_stops_is_truncated(record):
    rows = record(plan_for("Counting", evaluation__max_episode_steps=2), 1)
    assert rows["observation"][:, 0].tolist() == [0, 1, 2]
    assert rows["flags"].tolist() == [FIRST | STEP, STEP, TRUNCATED]


def test_episode_that_a_fault_cut_is_tried_again_on_its_seed(record):
    rows = record(changed(plan_for("Faulty", {"at": 9}), once="failed"), 3)
    assert rows["flags"].tolist() == [FIRST | STEP, STEP, STEP, STEP, STEP, TERMINATED] * 3
    assert rows["episodes/seed"].tolist() == [0, 1, 2]
    rng = np.random.default_rng(0)
    assert rows["observation"][:6, 0].tolist() == [2 * rng.integers(2) - 1 for _ in range(6)]


def test_episode_that_always_fails_counts_and_is_marked_cut(record):
    rows = record(changed(plan_for("Faulty", {"at": 9}), at=3), 1)
    assert rows["flags"].tolist() == [FIRST | STEP, STEP, TRUNCATED | CUT]
    assert rows["reward"].sum() == rows["episodes/return"][0]


def test_game_has_each_agents_rows(record):
    rows = record(plan_for(game("Shifts"), {"marked": True}), 1)
    assert rows["agents/names"].tolist() == ["stays", "dies", "joins", "pauses"]
    assert rows["flags"].tolist() == [FIRST | STEP, *[STEP] * 6, TRUNCATED]
    assert rows["observation/3"][:, 0].tolist() == [0, 1, 1, 1, 4, 4, 6, 7]
    pauses = [ACTS | FIRST, ACTS, WAITS, WAITS, ACTS, WAITS, ACTS, TRUNCATED]
    assert rows["agents/flags"][:, 3].tolist() == pauses
    paid = np.diff(rows["agents/returns"], axis=0)
    assert paid[:, 3].tolist() == [400, 0, 0, 401, 0, 404, 406]
    assert rows["reward"][:-1] == pytest.approx(paid.mean(axis=1))


def test_games_actions_are_the_agents_own_and_stop_with_the_evaluation(record):
    agents = {"a": ["vector", "choices"], "b": ["short", "bounded"]}
    plan = plan_for(
        f"{subjects.__file__}:Crowd", {"agents": agents}, evaluation__max_episode_steps=9
    )
    rows, policy = record(plan, 1), repertory.load(RUN)
    acts = rows["agents/flags"][:, 1] & ACTS != 0
    assert 2 < acts.sum() < 9
    expected = [policy.act({"b": seen})["b"] for seen in rows["observation/1"]] * acts[:, None]
    np.testing.assert_allclose(rows["action/1"], expected, rtol=1e-5, strict=True)
    assert all(subjects.ACTIONS["choices"].contains(action) for action in rows["action/0"][:-1])
    assert rows["agents/flags"][-1].tolist() == [TRUNCATED, TRUNCATED]


@pytest.mark.parametrize(
    ("path", "message"),
    [("e.mp4", "End its name in .npz"), (f"{RUN}/e.npz", "Not a directory"), ("d.npz", "Is a dir")],
)
def test_bad_path_is_refused_before_any_copy_is_made(command, path, message):
    Training(plan_for("Logged", {"log": "log"}), CPU).checkpoint().save(Path(RUN))
    Path("log").unlink()
    Path("d.npz").mkdir()
    assert message in command("evaluate", RUN, "--record", path, status=2).err
    assert sorted(path.name for path in Path().iterdir()) == ["d.npz", RUN]


def test_failed_write_leaves_the_older_file_alone(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    write_npz(path := tmp_path / "e.npz", {"file": np.arange(3)})
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(InputError, match="No space left"):
        write_npz(path, {"file": np.arange(9)})
    assert list(tmp_path.iterdir()) == [path]
    assert np.load(path)["file"].tolist() == [0, 1, 2]
