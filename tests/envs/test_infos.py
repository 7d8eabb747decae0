import numpy as np
import pytest
import torch
from gymnasium import spaces

import repertory
from repertory.envs.outputs.infos import MAX_TOTALS, Infos
from repertory.envs.outputs.masks import checked_mask
from repertory.errors import BadValue, InputError
from repertory.networks.distributions import Choices
from repertory.spaces.agent import Spaces
from tests.algorithms.settings import SETTINGS
from tests.builders import Rollout, copies_of, plan_for, quirky_toy
from tests.learning import assert_learns

MODES = ["NextStep", "SameStep", "Disabled", "listed"]
SMALL = {"collect__streams": 3, "collect__slots": 1, "collect__block_length": 20}


@pytest.mark.parametrize("mode", [None, *MODES])
def test_each_row_has_the_mask_of_its_own_observation_final_ones_too(mode):
    name, kwargs = ("vector_of", {"name": "Forbidden", "mode": mode}) if mode else ("Forbidden", {})
    rollout = Rollout(plan_for(name, kwargs, **SMALL))
    rows = rollout.segments()
    rows = rows[rows["flags"] != 0]
    np.testing.assert_equal(
        rows["action_mask"], np.where(rows["observation"], [1, 1, 0], [0, 1, 1])
    )
    assert rollout.faults() == []


@pytest.mark.parametrize("mode", [None, *MODES])
def test_numbers_in_info_are_summed_over_steps_and_over_ends(mode):
    name, kwargs = (
        ("vector_of", {"name": "Chatty", "mode": mode}) if mode else ("Chatty", {"length": 3})
    )
    copies = copies_of(name, kwargs)
    copies.reset([0])
    for _ in range(8):  # Two episodes, each with a row for its reset.
        copies.step(np.float32([[0]]))
    assert copies.infos.drain() == {
        "info/t": [12, 6],
        "info/arm/heat": [3, 6],
        "info/won": [2, 2],
        "final_info/t": [6, 2],
        "final_info/arm/heat": [1, 2],
        "final_info/won": [2, 2],
    }


@pytest.mark.parametrize("mode", [None, *MODES[:3]])
def test_number_in_an_array_counts_as_a_plain_one(mode):
    name, kwargs = ("batch_of", {"name": "Wrapped", "mode": mode}) if mode else ("Wrapped", {})
    copies = copies_of(quirky_toy(name), kwargs)
    copies.reset([0])
    for _ in range(3):
        copies.step(np.zeros(1, int))
    assert copies.infos.drain() == {
        "info/is_success": [3, 3],
        "info/taken": [6, 3],
        "final_info/is_success": [1, 1],
        "final_info/taken": [3, 1],
    }


def test_endless_new_keys_take_bounded_room():
    infos = Infos(Spaces.of(spaces.Discrete(2), spaces.Discrete(2)), {}, 1)
    infos.count({f"{number}" * 99: 1 for number in range(1000)}, is_final=False)
    totals = infos.drain()
    assert (len(totals) <= MAX_TOTALS, max(map(len, totals))) == (True, 80)


def test_mask_of_a_multi_discrete_lists_one_element_after_another():
    mask = checked_mask(
        (np.int8([0, 1]), np.int8([1, 0, 0])),
        Spaces.of(spaces.Discrete(1), spaces.MultiDiscrete([2, 3])),
    )
    choices = Choices(spaces.MultiDiscrete([2, 3]))
    legal = choices.legal(choices.grid(torch.zeros(1, 6)), torch.from_numpy(mask)[None]) == 0
    assert legal.tolist() == [[[False, True, False], [True, False, False]]]
    nothing = choices.legal(choices.grid(torch.zeros(1, 6)), torch.zeros(1, 5, dtype=torch.bool))
    assert nothing.softmax(-1)[0, 0].tolist() == [0.5, 0.5, 0]


def test_mask_of_the_wrong_size_is_refused():
    with pytest.raises(BadValue, match="action_mask must be 3 flags"):
        checked_mask([1, 0], Spaces.of(spaces.Discrete(1), spaces.Discrete(3)))
    with pytest.raises(InputError, match="action_mask has 2 elements, but Discrete"):
        Spaces.of(spaces.Dict({"action_mask": spaces.MultiBinary(2)}), spaces.Discrete(3))


def test_loaded_policy_takes_a_mask_and_remembers_until_it_is_reset(tmp_path):
    plan = plan_for("Recall", {"masked": True, "length": 2}, network__lstm=8, **SETTINGS["ppo"])
    training, _ = assert_learns(plan, 30, 1)
    training.checkpoint().save(tmp_path / "c.safetensors")
    policy, legal = repertory.load(tmp_path / "c.safetensors"), [1, 0, 1]
    for sign in (-1, 1, -1):
        policy.reset()
        policy.act([sign], action_mask=legal)
        assert policy.act([0], action_mask=legal) == sign
    assert [policy.act([1], action_mask=[0, 1, 0], explore=e) for e in (False, True)] == [0, 0]
