"""Faults in vector environments, numbers that only float64 holds, and games with several lives."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

from repertory.config.schema import EnvConfig
from repertory.envs.make.factory import EnvFactory
from repertory.envs.outputs.values import non_finite
from repertory.envs.step.copies import make_copies
from repertory.errors import RunError
from repertory.evaluation.play import finish, play
from repertory.experience.rows import CUT
from repertory.networks.features import Features
from repertory.spaces.agent import Spaces
from repertory.v1.experience_pb2 import Moments, Report
from repertory_learner.normalizer import Normalizer
from tests.builders import Rollout, plan_for
from tests.toys import Faulty

MODES = ["NextStep", "SameStep", "Disabled"]
FAULTY = f"{__file__}:faulty_vector"


def faulty_vector(num_envs, mode, **kwargs):
    return SyncVectorEnv([lambda: Faulty(**kwargs)] * num_envs, autoreset_mode=mode)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("at", [2, 5], ids=["within", "last"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [("raise", "the gearbox jammed"), ("nan", "observation[0] is nan."), ("inf", "reward is inf.")],
)
def test_vector_environment_is_rebuilt_and_its_fault_never_stored(mode, at, fault, cause):
    kwargs = {"mode": mode, "fault": fault, "at": at, "every": 2}
    sizes = {"collect__streams": 2, "collect__slots": 1, "collect__block_length": 40}
    rollout = Rollout(plan_for(FAULTY, kwargs, **sizes))
    (block,) = rollout.blocks()
    assert rollout.plan.layout.non_finite_field(block.rows) is None
    assert (rollout.segments([block])["flags"] & CUT).any()
    assert set(block.report.episodes.lengths) == {5}
    first, *_ = rollout.faults()
    assert f"at step {at} of an episode" in first
    assert first.endswith(cause)


@pytest.mark.parametrize("mode", MODES)
def test_vector_environment_that_always_fails_ends_in_the_users_traceback(mode):
    with pytest.raises(RunError, match=r"(?s)10 times in a row.*raise ValueError"):
        plan_for(FAULTY, {"mode": mode})


def test_number_that_float32_would_make_infinite_is_a_fault():
    observed = np.float64([[3e38, -3e38], [0, -1e39], [1e200, 0]])
    found = non_finite({"observation": observed, "half": np.full((3, 1), 6e4, np.float16)})
    assert {copy: str(error) for copy, error in found.items()} == {
        1: "observation[1] is -1e+39, which is too large for float32.",
        2: "observation[0] is 1e+200, which is too large for float32.",
    }


def test_empty_part_of_an_observation_can_be_normalised():
    observed = spaces.Tuple([spaces.Box(0, 1, (0,)), spaces.Box(0, 1, (1,))])
    features, normalizer = Features(Spaces.of(observed, spaces.Discrete(2)), True), Normalizer()
    two = np.float64(2).tobytes()
    moments = {"observation/0": Moments(), "observation/1": Moments(mean=two, variance=two)}
    normalizer.merge([Report(steps=1, moments=moments)])
    normalizer.apply(features)
    assert features.encoders[1].mean == 2


def test_atari_episode_lasts_for_all_its_lives():
    copies = make_copies(EnvFactory(EnvConfig(id="ALE/Breakout-v5")), 0, 1)
    fire = np.ones(1, np.int32)
    (length,) = finish(play(copies, lambda *_: fire, [0], 1_000)).lengths
    assert 100 < length < 1_000  # Serving and standing still loses a life in about 25 steps.
