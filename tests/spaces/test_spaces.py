from collections import OrderedDict

import numpy as np
import pytest
import torch
from gymnasium import spaces

from repertory.config.draft import Draft
from repertory.envs.make.factory import EnvFactory
from repertory.networks.features import Features
from repertory.planning.resolve import resolve
from repertory.spaces.agent import Spaces
from repertory_learner.hardware.transfer import to_batch
from repertory_learner.training import Training
from tests.builders import CPU, Rollout, toy, windows_in
from tests.toys import Spaced

OBSERVATIONS = [
    spaces.Box(-1, 1, (), np.float32),
    spaces.Box(-np.inf, np.inf, (2, 3), np.float64),
    spaces.Box(-1, 1, (2,), np.float16),
    spaces.Box(-5, 5, (3,), np.int16),
    spaces.Box(0, 9, (3,), np.uint32),
    spaces.Box(0, 1, (2,), np.bool_),
    spaces.Box(0, 255, (3, 6, 6), np.uint8),
    spaces.Box(0, 255, (6, 6, 3), np.uint8),
    spaces.Discrete(4, start=-2),
    spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [0, -1]]),
    spaces.MultiBinary([2, 2]),
    spaces.Tuple([spaces.Box(0, 1, (0,)), spaces.Discrete(2)]),
    spaces.Dict(
        {
            "b/c": spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (2,))]),
            "b": spaces.Dict({"c": spaces.MultiBinary(3)}),
        }
    ),
]
ACTIONS = [
    spaces.Box(np.float32([-1, 0, 0]), np.float32([1, 1, 100])),
    spaces.Box(0.1, 0.3, (2, 2), np.float64),
    spaces.Box(np.float32([0, 2]), np.float32([0, 3])),
    spaces.Box(-1, 1, (), np.float32),
    spaces.Box(np.float32([0, -np.inf]), np.float32([np.inf, np.inf])),
    spaces.Box(-3, 3, (2,), np.int32),
    spaces.Discrete(3, start=5),
    spaces.Discrete(3, dtype=np.int8),
    spaces.MultiDiscrete([2, 5], start=[-1, 3]),
    spaces.MultiBinary([2, 3]),
]


def round_trip(algo, observation_space, action_space):
    """Collects one round, in environments that assert their actions, and trains on it."""
    values = {"env": toy("Toy"), "algo": algo, "collect": {"streams": 1, "block_length": 32}}
    draft = Draft()
    draft.update(values, "test")
    plan = resolve(draft, Spaces.of(observation_space, action_space))
    env, factory = Spaced(observation_space, action_space), EnvFactory(plan.config.env)
    factory.make = lambda index, count: env
    rollout = Rollout(plan, factory=factory)
    segments = rollout.segments()
    assert rollout.faults() == []
    training = Training(plan, CPU)
    windows = windows_in(segments, plan.layout)
    windows = windows[np.arange(plan.layout.spec.fetch_windows) % len(windows)]
    training.learn(to_batch(windows, plan, CPU), training.clock())
    rollout.weights = training.weights
    rollout.blocks()
    assert rollout.faults() == []
    return plan, env, segments[0]


TD3 = {"name": "td3", "batch_size": 32, "updates_per_fetch": 2}
SAC, DQN = TD3 | {"name": "sac"}, TD3 | {"name": "dqn", "n_step": 1}


@pytest.mark.parametrize("algo", ["ppo", TD3], ids=["ppo", "td3"])
@pytest.mark.parametrize("space", OBSERVATIONS, ids=str)
def test_every_fixed_size_observation_is_stored_as_seen_and_trained_on(algo, space):
    plan, env, rows = round_trip(algo, space, spaces.Box(-1, 1, (1,)))
    for leaf in plan.spaces.leaves:
        assert rows[leaf.name].dtype == leaf.space.dtype
        np.testing.assert_array_equal(rows[leaf.name], [leaf.pick(o) for o in env.seen[:33]])


@pytest.mark.parametrize(
    ("algo", "space"),
    [(algo, s) for algo in ("ppo", "a2c", "impala") for s in ACTIONS]
    + [(algo, s) for algo in (TD3, SAC) for s in ACTIONS[:4]]
    + [(DQN, s) for s in ACTIONS[6:]],
    ids=str,
)
def test_every_action_is_in_its_space(algo, space):
    _, env, _ = round_trip(algo, spaces.Box(0, 1, (1,)), space)
    assert len(env.seen) == 65


def test_mask_in_one_part_for_each_element_rules_out_their_choices():
    parts = [
        spaces.Box(np.int8(mask), np.int8(mask), dtype=np.int8) for mask in ([0, 1, 0], [1, 0])
    ]
    observed = spaces.Dict({"action_mask": spaces.Tuple(parts)})
    _, _, rows = round_trip("ppo", observed, spaces.MultiDiscrete([3, 2]))
    assert set(map(tuple, rows["action"][:-1].tolist())) == {(1, 0)}


def test_order_of_a_dicts_keys_does_not_matter():
    parts = [("x", spaces.Discrete(2)), ("a", spaces.Box(0, 1, (1,)))]
    one, other = (spaces.Dict(OrderedDict(order)) for order in (parts, parts[::-1]))
    assert list(one) != list(other)
    assert Spaces.of(one, ACTIONS[0]).json == Spaces.of(other, ACTIONS[0]).json


@pytest.mark.parametrize("space", OBSERVATIONS, ids=str)
def test_spaces_survive_json(space):
    assert Spaces.from_json(Spaces.of(space, ACTIONS[4]).json).observation == space


def test_features_are_one_hot_categories_and_pixels_in_the_unit_range():
    space = spaces.Tuple(
        [spaces.MultiDiscrete([2, 3], start=[5, -1]), spaces.Box(0, 255, (1,), np.uint8)]
    )
    features = Features(Spaces.of(space, ACTIONS[0]), normalize=True)
    observation = {
        "observation/0": torch.tensor([[6, -1]]),
        "observation/1": torch.tensor([[51]], dtype=torch.uint8),
    }
    joined = torch.cat(list(features(observation).values()), dim=1)
    assert joined[0].tolist() == pytest.approx([0, 1, 1, 0, 0, 0.2])
