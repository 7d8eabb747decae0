"""Curiosity and demonstrations, applied to each policy of a game."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch

import repertory
from repertory.config.draft import Draft
from repertory.errors import InputError
from repertory.experience.npz import write_npz
from repertory.experience.rows import MARKED, is_step
from repertory.planning.resuming import check_unchanged
from repertory.spaces.game import ACTS, FLAGS
from repertory.trained.scoring import Evaluation
from repertory_learner.modes.assembly import BatchAssembly
from repertory_learner.training import Training
from tests.builders import CPU, Rollout, fit_offline, game, plan_for, score_of, windows_in
from tests.learning import assert_learns
from tests.transforms.games import CODE, Locks
from tests.transforms.test_built_in import DQN, SMALL, assert_only_the_first_opens, opens

LOCKS, RELAY = (f"{Path(__file__).with_name('games.py')}:{name}" for name in ("Locks", "Relay"))
PPO = {"name": "ppo", "learning_rate": 0.003}
TOGETHER = {"agents__follow": None}


def recorded(training, folder, episodes=3):
    """The file that `evaluate --record` writes, and its arrays."""
    training.checkpoint().save(folder / "played.safetensors")
    with closing(Evaluation(folder / "played.safetensors", episodes, records=True)) as evaluation:
        evaluation.run(range(episodes))
        write_npz(folder / "played.npz", arrays := evaluation.recorded())
    return str(folder / "played.npz"), arrays


def one_agents_log(folder):
    episode = {"observations": range(11), "actions": CODE, "rewards": [0] * 9 + [1]}
    spaces = Locks().observation_space("left"), Locks().action_space("left")
    repertory.save_demonstrations(folder / "one.npz", [episode | {"terminated": True}], *spaces)
    return str(folder / "one.npz")


def expert(name, folder):
    """A recording of either game, by a shared policy that has learned one agent's log."""
    keys = {"demonstrations": one_agents_log(folder), "cloning_steps": 100}
    taught = Training(plan_for(LOCKS, algo=PPO, **keys, **SMALL), CPU)
    training = Training(plan_for(name, algo=PPO, **TOGETHER, **SMALL), CPU)
    training.policy.load_state_dict(taught.policy.state_dict())
    assert score_of(training, 1) == 1
    return recorded(training, folder)[0]


@pytest.mark.slow
def test_curiosity_opens_the_locks():
    keys = {"algo": PPO, "agents__policies": "independent", **TOGETHER, **SMALL}
    assert_only_the_first_opens(*(plan_for(LOCKS, curiosity=x, **keys) for x in (True, False)), 60)


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_waiting_for_a_turn_is_no_revisit(algo):
    """Each right digit leads an agent to a new observation, which it then has for two rows."""
    plan = plan_for(RELAY, algo=algo, curiosity=True, collect={"streams": 64, "block_length": 8})
    rollout, assembly = Rollout(plan), BatchAssembly(Training(plan, CPU))
    windows = np.concatenate([windows_in(rollout.segments(), plan.layout) for _ in range(4)])
    (batch,) = assembly.batch(windows).policies
    seen, steps = batch.inputs.observations["observation"], batch.is_step[:-1]
    is_new, is_marked = seen[1:] != seen[:-1], batch.fields["flags"][1:] & MARKED != 0
    assert (is_new & steps & ~batch.terminated[1:]).sum() > 10
    assert torch.equal(is_marked[steps], ~is_new[steps])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "algo", "policies", "fetches"),
    [
        (LOCKS, PPO, "independent", 2),
        (LOCKS, PPO, "central", 2),
        (LOCKS, {"name": "mappo"}, "shared", 2),
        (RELAY, PPO, "independent", 2),
        (RELAY, DQN, "shared", 25),
    ],
)
def test_a_recorded_game_opens_the_locks(tmp_path, name, algo, policies, fetches):
    keys = {"algo": algo, "agents__policies": policies, **TOGETHER, **SMALL}
    keys |= {} if algo is DQN else {"cloning_steps": 100}
    plan = plan_for(name, demonstrations=expert(name, tmp_path), **keys)
    assert_learns(plan, fetches, 1, opens)


@pytest.mark.slow
def test_a_recorded_game_is_cloned_offline(tmp_path):
    algo = {"name": "bc", "learning_rate": 0.01}
    plan = plan_for(RELAY, algo=algo, demonstrations=expert(RELAY, tmp_path), **TOGETHER)
    assert score_of(fit_offline(plan, 4), 1) == 1


@pytest.mark.parametrize(
    ("name", "kwargs", "keys"),
    [
        ("Shifts", {"marked": True}, {"agents__policies": "independent"}),
        ("Shifts", {"marked": True}, {"agents__rewards": "shared"}),
        ("Dials", {"actions": "box", "unequal": True}, {"algo": "maddpg", "agents__pad": True}),
        ("Nim", {}, TOGETHER),
    ],
)
def test_recording_becomes_the_rows_that_an_actor_stores(tmp_path, name, kwargs, keys):
    keys = {"algo": "dqn", "network__hidden": [8]} | keys
    path, arrays = recorded(Training(plan_for(game(name), kwargs, **keys), CPU), tmp_path)
    plan = plan_for(game(name), kwargs, demonstrations=path, **keys)
    rows = Training(plan, CPU).log.rows
    acts = (arrays[FLAGS] & ACTS != 0) & is_step(arrays["flags"])[:, None]
    for role, lanes in zip(plan.roles, plan.lanes(rows[None]), strict=True):
        actions = role.view.actions(lanes["action"].swapaxes(0, 1))
        for agent, action in zip(role.agents, actions, strict=True):
            taken = arrays[f"action/{agent}"].reshape(len(rows), -1)[acts[:, agent]]
            np.testing.assert_allclose(action[acts[:, agent]], taken, atol=1e-6)
        steps = is_step(lanes["flags"]).sum(axis=1)
        assert steps.tolist() == acts[:, role.agents].sum(axis=0).tolist()
    total = sum(lanes["reward"].sum() for lanes in plan.lanes(rows[None]))
    returns = arrays["agents/returns"][arrays["episodes/start"] + arrays["episodes/length"]]
    if plan.spaces.sharers:  # Each gets the others' rewards too, for as long as it plays.
        assert returns.sum() < total <= len(plan.spaces.names) * returns.sum()
    else:
        assert total == pytest.approx(returns.sum(), abs=1e-4)


def test_random_opponent_in_a_recording_demonstrates_nothing(tmp_path):
    path, arrays = recorded(Training(plan_for(game("Nim")), CPU), tmp_path, episodes=4)
    plan = plan_for(game("Nim"), demonstrations=path, cloning_steps=1)
    (lanes,) = plan.lanes(Training(plan, CPU).log.rows[None])
    for start, length, seed in zip(
        *(arrays[f"episodes/{x}"] for x in ("start", "length", "seed")), strict=True
    ):
        has_steps = is_step(lanes["flags"][:, start : start + length]).any(axis=1)
        assert has_steps.tolist() == [seed % 2 == 0, seed % 2 == 1]


def test_frozen_player_in_a_recording_demonstrates_nothing(tmp_path):
    agents = {"policies": "independent", "frozen": {"player_2": "random"}}
    path, _ = recorded(Training(plan_for(game("Nim"), agents=agents), CPU), tmp_path)
    keys = {"agents__policies": "independent", "demonstrations": path, "cloning_steps": 1}
    plan = plan_for(game("Nim"), **keys)
    lanes = plan.lanes(Training(plan, CPU).log.rows[None])
    assert [is_step(own["flags"]).any() for own in lanes] == [True, False]


def test_central_policy_is_not_shown_episodes_with_an_opponent(tmp_path):
    path, _ = recorded(Training(plan_for(game("Duel"), agents__follow="twin"), CPU), tmp_path)
    with pytest.raises(InputError, match="opponents played agents that this run would learn"):
        plan_for(game("Duel"), agents__policies="central", demonstrations=path)


def test_log_that_does_not_fit_the_game_is_refused(tmp_path):
    path, _ = recorded(Training(plan_for(game("Signal"), {"state": True}), CPU), tmp_path)
    for name, kwargs, keys, complaint in [
        (LOCKS, {}, {"demonstrations": path}, "It was recorded with agents speaker"),
        ("Match", {}, {"demonstrations": path}, "It holds a game's episodes"),
        (game("Signal"), {"state": True}, {"demonstrations": path, "algo": "mappo"}, r"state\(\)"),
        (LOCKS, {}, {"demonstrations": one_agents_log(tmp_path), "algo": "mappo"}, "together"),
    ]:
        with pytest.raises(InputError, match=complaint):
            plan_for(name, kwargs, **keys)


def test_resume_cannot_add_a_field_to_the_rows_of_a_buffer():
    saved = Training(plan_for(LOCKS, algo="dqn"), CPU).checkpoint()
    with pytest.raises(InputError, match="other fields to a row than the run's buffer holds"):
        check_unchanged(Draft(), saved, plan_for(LOCKS, algo="dqn", curiosity=True))
