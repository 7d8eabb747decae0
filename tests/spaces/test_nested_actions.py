"""Tuple and Dict actions, from the spaces to a trained policy."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from torch.distributions import Categorical, Normal

import repertory
from repertory.envs.outputs.masks import checked_mask
from repertory.errors import BadValue, InputError
from repertory.networks.distributions import Hybrid
from repertory.spaces.agent import Spaces
from repertory_learner.training import Training
from tests.algorithms.settings import SETTINGS
from tests.builders import CPU, Rollout, plan_for, score_of, shaped_toy
from tests.learning import Above, assert_learns
from tests.shaped_toys import Panel

SEEN = Box(0, 1, (1,))
ACTION = Dict(
    arm=Tuple([Box(0.1, 0.7, (2,), np.float64), Discrete(3, start=-1)]),
    keys=MultiBinary(2),
    ticks=Box(0, 9, (), np.int16),
)


def test_flat_action_is_the_choices_and_then_the_amounts():
    spaces = Spaces.from_json(Spaces.of(SEEN, ACTION).json)
    assert spaces.action.choices == MultiDiscrete([3, 2, 2])
    (action,) = spaces.one_by_one(spaces.for_env(np.float32([[0, 1, 0, 0.5, 5, 3.6]])))
    np.testing.assert_equal(action, {"arm": ([0.5, 0.7], -1), "keys": [1, 0], "ticks": 4})
    assert ACTION.contains(action | {"ticks": np.asarray(action["ticks"])})


@pytest.mark.parametrize(
    "mask",
    [
        [1, 0, 1, 1, 1, 0, 1],
        {"arm": (None, [1, 0, 1]), "keys": ([1, 1], [0, 1])},
        {"arm": (None, np.int8([1, 0, 1])), "keys": np.int8([1, 1, 0, 1]), "ticks": None},
    ],
)
def test_mask_may_be_flat_or_nested(mask):
    assert checked_mask(mask, Spaces.of(SEEN, ACTION)).tolist() == [1, 0, 1, 1, 1, 0, 1]


def test_mask_allows_all_that_it_leaves_out_and_must_fit():
    spaces = Spaces.of(SEEN, ACTION)
    assert checked_mask({"keys": [1, 0, 0, 1]}, spaces).tolist() == [1, 1, 1, 1, 0, 0, 1]
    with pytest.raises(BadValue, match="must be 7 flags"):
        checked_mask({"keys": [1, 0]}, spaces)


@pytest.mark.parametrize("action", [Tuple([]), Tuple([Discrete(2), Text(3)])])
def test_actions_without_numbers_are_refused(action):
    with pytest.raises(InputError, match="action"):
        Spaces.of(SEEN, action)


def test_mixed_log_probability_and_entropy_are_the_sums_of_the_parts():
    hybrid = Hybrid(Spaces.of(SEEN, Tuple([Box(0, 4, (1,)), Discrete(3)])).action, deviation=0.5)
    output = torch.tensor([[0.1, 2.0, -1.0, 0.3]] * 8)
    action, drawn = hybrid.sample(output, None)
    choice, amount = Categorical(logits=output[:, :3]), Normal(output[:, 3], 0.5)
    expected = choice.log_prob(action[:, 0]) + amount.log_prob((action[:, 1] - 2) / 2)
    log_prob, entropy = hybrid.log_prob_and_entropy(output, None, action)
    torch.testing.assert_close((drawn, log_prob), (expected, expected))
    torch.testing.assert_close(entropy, choice.entropy() + amount.entropy())


@pytest.mark.parametrize(
    ("algo", "kind"),
    [
        *((algo, "mixed") for algo in ("ppo", "a2c", "impala")),
        ("dqn", "choices"),
        *((algo, "amounts") for algo in ("sac", "td3", "ddpg")),
    ],
)
def test_learns_every_part(algo, kind):
    """A random policy gets 2, and one that has only one part right gets 3."""
    # At a higher rate, a deterministic policy's tanh can saturate before its critic knows better.
    careful = {"algo__learning_rate": 1e-3, "algo__critic_learning_rate": 1e-2}
    keys = SETTINGS[algo] | (careful if algo in ("td3", "ddpg") else {})
    plan = plan_for(shaped_toy("Panel"), {"kind": kind}, algo__gamma=0.5, **keys)
    assert_learns(plan, 60 if kind == "amounts" else 25, Above(3.5))


@pytest.mark.parametrize(
    ("name", "kwargs", "keys"),
    [
        ("Panel", {}, {"network__lstm": 4}),
        ("many", {"name": "Panel"}, {}),
        ("Duo", {"name": "Panel"}, {"algo__name": "mappo"}),
    ],
)
def test_learns_within_a_mask_with_an_lstm_in_a_vector_and_in_a_game(name, kwargs, keys):
    keys = SETTINGS["ppo"] | {"algo__gamma": 0.5} | keys
    plan = plan_for(shaped_toy(name), kwargs | {"masked": True}, **keys)
    rollout = Rollout(plan)
    rollout.blocks()
    assert rollout.faults() == []
    expected = pytest.approx(3.4, abs=0.29)  # Half the time, the mask costs a quarter.
    assert_learns(plan, 25, expected, lambda training: score_of(training, 50))


@pytest.mark.parametrize(("algo", "needs"), [("dqn", "discrete"), ("sac", "continuous")])
def test_algorithms_of_one_kind_name_those_that_take_both(algo, needs):
    with pytest.raises(InputError, match=f"needs {needs} actions, but these are Dict.*ppo or a2c"):
        plan_for(shaped_toy("Panel"), algo__name=algo)


@pytest.mark.parametrize("algo", ["ppo", "ga", "es"])
def test_loaded_policy_gives_actions_of_the_environments_own_space(algo, tmp_path):
    plan = plan_for(shaped_toy("Panel"), {"masked": True}, algo__name=algo)
    Training(plan, CPU).checkpoint().save(tmp_path / "c.safetensors")
    policy = repertory.load(tmp_path / "c.safetensors")
    assert policy.action_space == Panel().action_space
    for lever, mask in enumerate(np.eye(3), -1):
        action = policy.act([1.0], action_mask={"lever": mask})
        assert policy.action_space.contains(action)
        assert action["lever"] == lever
