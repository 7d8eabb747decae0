"""An outside run sends no random action if it has anything better, and else says that it will."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from repertory import InputError, evaluate, save_demonstrations
from repertory.config.draft import Draft
from repertory.planning.preflight import prepare
from repertory_learner.training import Training
from tests.builders import CPU

SEEN = {"type": "Box", "shape": 1}
BOX = {"type": "Box", "shape": 1, "low": -1, "high": 1}
CHOICE = {"type": "Discrete", "n": 4}
CONTROLLER = f"{__file__}:still"


def still(observation):
    return [0.0]


def prepared(algorithm, action, **keys):
    draft = Draft()
    spaces = {"observation": SEEN, "action": action}
    usual = {"env.spaces": spaces, "algo.name": algorithm, "network.hidden": [16]}
    draft.update(usual | keys, "test")
    return prepare(draft)


def first_actions(plan, seen):
    """What the weights that a new run publishes do, on every stream."""
    acting = plan.acting()
    acting.load(Training(plan, CPU).weights)
    streams = torch.arange(400) % plan.config.collect.streams
    observations = {leaf.name: np.full((400, 1), seen, np.float32) for leaf in plan.spaces.leaves}
    return acting.explore(observations, acting.empty_carry(400), streams)[0]["action"].ravel()


@pytest.mark.parametrize(
    ("algorithm", "keys", "words"),
    [
        ("sac", {}, "at least 2,000 uniformly random actions"),
        ("ppo", {}, "random actions of an untrained policy. If they could harm"),
        ("ppo", {"controller": CONTROLLER, "cloning_steps": 0}, "Raise cloning_steps"),
        ("sac", {"controller": CONTROLLER, "algo.random_first_steps": 2}, "random_first_steps"),
    ],
)
def test_run_that_will_send_random_actions_says_so(algorithm, keys, words):
    assert words in " ".join(prepared(algorithm, BOX, **keys).warnings)


@pytest.mark.parametrize("algorithm", ["sac", "td3", "ppo", "dqn"])
def test_run_with_demonstrations_starts_near_them(tmp_path, algorithm):
    seen = np.random.default_rng(0).uniform(-1, 1, (101, 1)).astype(np.float32)
    is_discrete = algorithm == "dqn"
    actions = np.where(seen[:-1, 0] > 0, 3, 1) if is_discrete else 0.7 * seen[:-1]
    episode = {"observations": seen, "actions": actions, "rewards": np.zeros(100)}
    spaces = Box(-np.inf, np.inf, (1,)), Discrete(4) if is_discrete else Box(-1, 1, (1,))
    save_demonstrations(tmp_path / "log.npz", [episode | {"terminated": True}], *spaces)
    keys = {"demonstrations": str(tmp_path / "log.npz"), "cloning_steps": 400}
    ready = prepared(algorithm, CHOICE if is_discrete else BOX, **keys)
    found = first_actions(ready.plan, 0.8)
    assert ready.warnings == []
    if is_discrete:
        assert set(found) == {3}
    else:  # Uniformly random actions have a mean of 0, and a deviation of 0.58.
        assert found.mean() == pytest.approx(0.56, abs=0.15)
        assert 0 < found.std() < 0.25


@pytest.mark.parametrize("algorithm", ["sac", "td3", "ppo"])
def test_residual_starts_near_zero(algorithm):
    ready = prepared(algorithm, BOX, controller={"id": CONTROLLER, "residual": 0.5})
    found = first_actions(ready.plan, 0.5)
    assert ready.warnings == []
    assert 0 < np.sqrt(np.mean(found**2)) < 0.25


def test_warm_start_brings_no_random_warm_up_with_it(tmp_path):
    """The source has made no update, so its weights still ask for one."""
    source = Training(prepared("dqn", CHOICE).plan, CPU)
    source.checkpoint().save(tmp_path / "source.safetensors")
    assert len(set(first_actions(source.plan, 0.5))) == 4
    ready = prepared("dqn", CHOICE, warm_start=str(tmp_path / "source.safetensors"))
    assert ready.warnings == []
    assert len(set(first_actions(ready.plan, 0.5))) == 1


def test_outside_run_is_scored_on_a_simulator_with_the_same_shapes(tmp_path):
    spaces = {"observation": {"type": "Box", "shape": 4}, "action": {"type": "Discrete", "n": 2}}
    plan = prepared("ppo", CHOICE, **{"env.spaces": spaces}).plan
    Training(plan, CPU).checkpoint().save(path := tmp_path / "policy.safetensors")
    result = evaluate(path, episodes=2, overrides={"env.id": "CartPole-v1"})
    assert result["episodes"] == 2
    assert result["mean_return"] >= 8
    with pytest.raises(InputError, match="MountainCar"):
        evaluate(path, episodes=2, overrides={"env.id": "MountainCar-v0"})
    with pytest.raises(InputError, match=r"--set env\.id="):
        evaluate(path, episodes=2)
