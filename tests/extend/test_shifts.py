import itertools

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from repertory.errors import InputError
from repertory.extend.batch import Inputs
from repertory.extend.minibatches import transition_minibatches
from repertory.extend.shifts import shifted
from repertory.spaces.agent import Spaces
from tests.algorithms.settings import SETTINGS
from tests.builders import a_batch, plan_for


@pytest.mark.parametrize(("shape", "axes"), [((6, 7, 3), (1, 2)), ((3, 6, 6), (2, 3))])
def test_each_window_is_one_crop_of_its_padded_frames_and_all_crops_occur(shape, axes):
    torch.manual_seed(0)
    frames, spaces = torch.rand(2, 200, *shape), Spaces.of(Box(0, 1, shape), Discrete(2))
    moved = shifted(Inputs({"observation": frames}, torch.zeros(2, 200), None, None), spaces, 1)
    seen = set()
    for window in range(200):
        before, after = frames[:, window].numpy(), moved.observations["observation"][:, window]
        padded = np.pad(before, [(int(axis in axes),) * 2 for axis in range(4)], mode="edge")
        crops = np.lib.stride_tricks.sliding_window_view(padded, before.shape).squeeze()
        (place,) = (
            p for p in itertools.product(range(3), repeat=2) if (crops[p] == after.numpy()).all()
        )
        seen.add(place)
    assert len(seen) == 9


@pytest.mark.parametrize("memory", [None, 4])
@pytest.mark.parametrize("shift", [0, 2])
def test_minibatches_are_shifted_anew_each_time_if_asked(shift, memory):
    plan = plan_for("Lamp", algo__random_shift=shift, network__gru=memory, **SETTINGS["dqn"])
    batch, policy = a_batch(plan), plan.policy()
    one, other = (transition_minibatches(batch, plan.settings, policy)[0].encode() for _ in "ab")
    assert [*map(torch.equal, one, other)] == [not shift] * 2


def test_it_is_refused_without_an_image():
    with pytest.raises(InputError, match=r"algo\.random_shift finds no image"):
        plan_for("Toy", algo="sac", algo__random_shift=4)
