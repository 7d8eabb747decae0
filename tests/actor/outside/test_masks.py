"""Masks from outside are read rightly, or refused."""

import numpy as np
import pytest

from repertory.client import Simulator
from repertory.errors import InputError, RepertoryError
from repertory.transport.refusals import Malformed
from repertory_actor.outside.batcher import InferenceBatcher
from tests.actor.outside.batchers import LONE, step
from tests.builders import plan_for, quirky_toy

PARTS = {"x": {"type": "Box", "shape": 1}, "action_mask": {"type": "Box", "shape": 3}}


def test_client_refuses_a_mask_that_is_meant_for_logits(bench_for):
    with Simulator(bench_for({**LONE, "action_mask": True}).address) as simulator:
        with pytest.raises(InputError, match="action_mask holds -inf"):
            simulator.start([0, 0], action_mask=[0, 0, -np.inf])
        assert simulator.start([0, 0], action_mask=np.float32([0, 0, 1])) == 2


@pytest.mark.parametrize(
    ("mask", "message"), [([0, 0, -1e9], "holds -1e"), ([0, 0, 0], "allows no choice")]
)
def test_mask_in_an_observation_must_be_flags_that_allow_something(bench_for, mask, message):
    bench = bench_for({**LONE, "observation": {"type": "Dict", "spaces": PARTS}})
    with Simulator(bench.address) as simulator:
        assert simulator.start({"x": [0], "action_mask": [0, 1, 0]}) == 1
        with pytest.raises(RepertoryError, match=rf"parts\[action_mask\] {message}"):
            simulator.step({"x": [0], "action_mask": mask}, 0)


def test_served_policy_that_was_trained_with_masks_needs_one():
    plan = plan_for("Forbidden")
    reader, seen = InferenceBatcher(plan).reader, plan.spaces.observation.sample().ravel()
    assert reader.read(step(*seen, first=True, action_mask=[True] * plan.spaces.mask_size)).acts
    with pytest.raises(Malformed, match="action_mask is empty"):
        reader.read(step(*seen, first=True))


def test_served_game_needs_masks_only_of_the_agents_that_had_them():
    plan = plan_for(quirky_toy("Couple"), {"name": "Walk"}, env__masked_agents=["two"])
    reader = InferenceBatcher(plan).reader
    assert reader.read(step(0, agent="one", first=True)).observations["action_mask"].all()
    with pytest.raises(Malformed, match="action_mask is empty"):
        reader.read(step(0, agent="two", first=True))
