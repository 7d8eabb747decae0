"""Which logged actions IQL prefers, on logs whose episodes are one step long."""

import json

import numpy as np
import pytest
import torch
from gymnasium import spaces

import repertory
from repertory.algorithms.iql import ranks
from repertory.config.draft import Draft
from repertory.planning.preflight import prepare
from repertory.planning.resolve import stored_plan
from tests.builders import fit_offline

ROWS = 2_000
UNIT = spaces.Box(-1, 1, (1,))
SMALL = {"algo.name": "iql", "algo.n_step": 1, "algo.batch_size": 128, "network.hidden": [16]}


@pytest.fixture
def plan_with(tmp_path):
    def plan_with(states, actions, rewards, action_space=UNIT):
        log = {"observations": states[:, None], "actions": actions, "rewards": rewards}
        log["terminated"] = np.ones(ROWS, bool)
        repertory.save_demonstrations(tmp_path / "log.npz", log, UNIT, action_space)
        draft = Draft()
        keys = {"demonstrations": str(tmp_path / "log.npz"), "algo.learning_rate": 0.005}
        draft.update(SMALL | keys, "test")
        return prepare(draft).plan

    return plan_with


@pytest.fixture
def decided(plan_with, tmp_path):
    def decided(*log):
        """What the trained policy makes of the states -1 and 1."""
        fit_offline(plan_with(*log), 6).checkpoint().save(tmp_path / "iql.safetensors")
        return repertory.load(tmp_path / "iql.safetensors").act_batch(np.float32([[-1], [1]]))

    return decided


def test_rare_state_with_high_stakes_does_not_keep_it_from_improving_the_others(decided):
    rng = np.random.default_rng(0)
    states = rng.choice([-1.0, 1.0], ROWS, p=[0.9, 0.1])
    actions = rng.uniform(-1, 1, (ROWS, 1))
    rewards = np.where(states > 0, -100, 1) * actions[:, 0]
    common, rare = decided(states, actions, rewards).actions[:, 0]
    assert common > 0.4  # A clone's actions are 0.
    assert rare < -0.2


@pytest.mark.parametrize("unit", [1e-5, 1e5])
def test_values_are_learned_in_any_unit_of_reward(decided, unit):
    rng = np.random.default_rng(0)
    states = rng.choice([-1.0, 1.0], ROWS)
    found = decided(states, rng.uniform(-1, 1, (ROWS, 1)), unit * (2 + states))
    assert found.values / unit == pytest.approx([1, 3], abs=0.2)


def test_lucky_outcomes_do_not_lure_it_from_a_better_choice(decided):
    rng = np.random.default_rng(0)
    gambles = rng.random(ROWS) < 0.25
    rewards = np.where(gambles, rng.normal(0, 2, ROWS), 1)
    log = rng.choice([-1.0, 1.0], ROWS), gambles.astype(int), rewards, spaces.Discrete(2)
    assert decided(*log).actions.tolist() == [0, 0]


def test_rows_that_are_no_steps_move_no_rank():
    found = ranks(torch.tensor([5.0, 9, -2, 0]), weight=torch.tensor([1.0, 0, 1, 0]))
    assert found[[0, 2]].tolist() == [0.75, 0.25]


def test_stored_run_keeps_the_papers_weights(plan_with):
    plan = plan_with(np.ones(ROWS), np.zeros((ROWS, 1)), np.ones(ROWS))
    before = {"scale_values": False, "return_share": 0, "rank_advantages": False, "min_weight": 0}
    stored = plan.config.model_dump(mode="json")
    stored["algo"] = {key: value for key, value in stored["algo"].items() if key not in before}
    settings = stored_plan(json.dumps(stored), plan.spaces.json).settings
    assert settings.model_dump(include=set(before)) == before
