"""What a row cannot hold as it was given is refused, at whichever step it comes."""

import numpy as np
import pytest

from repertory.envs.step.copies import require_spaces
from repertory.errors import InputError
from repertory.planning.preflight import prepare
from repertory.spaces.agent import MASK
from tests.builders import Rollout, copies_of, draft_for, plan_for, quirky_toy

CURFEW, ERRAND = quirky_toy("Curfew"), quirky_toy("Errand")


def two_steps(form, kind, value, strict=True):
    kwargs = {"kind": kind, "value": value} | ({} if form == "Stray" else {"name": "Stray"})
    copies = copies_of(quirky_toy(form), kwargs, env__strict=strict)
    copies.reset([0])
    for _ in range(2):
        copies.step(np.zeros((1, *copies.spaces.action.shape), copies.spaces.action.dtype))
    return copies


@pytest.mark.parametrize(
    ("form", "kind", "value", "message"),
    [
        ("Stray", "byte", [7, 300], "observation/odd is 300, which its dtype, uint8, cannot hold"),
        ("Stray", "byte", [0.5, 1], "observation/odd is 0.5, which its dtype"),
        ("Stray", "flag", [2], "observation/odd is 2, which its dtype, bool"),
        ("Stray", "category", 0, "observation/odd is 0, which is outside its space"),
        ("Stray", "categories", [2, 0], "observation/odd is 2, which is outside its space"),
        ("Stray", "list", [1, 3], "observation/odd/item is 3, which is outside its space"),
        ("Stray", "text", "go right", "observation/odd has changed from 'go left' to 'go right'"),
        ("Stray", "labels", [{"size": 1, "label": "bag"}], "odd/item/label has changed"),
        ("Stray", MASK, [0, -1e9], r"observation/action_mask holds -1e\+09"),
        ("batch_of", "category", 4, "observation/odd is 4, which is outside its space"),
        ("batch_of", "text", "go right", "observation/odd has changed"),
        ("Couple", "byte", [-1, 0], "one: observation/odd is -1, which its dtype"),
    ],
)
def test_value_that_would_be_stored_as_another_is_refused_by_name(form, kind, value, message):
    with pytest.raises(InputError, match=message):
        two_steps(form, kind, value)


def test_value_that_fits_is_stored_whatever_its_type():
    assert two_steps("Stray", "byte", [3.0, 255.0]).observations["observation/odd"].tolist() == [
        [3, 255]
    ]


def test_run_that_was_stored_without_the_key_keeps_its_arithmetic():
    shown = two_steps("Stray", "byte", [7, 300], strict=False).observations
    assert shown["observation/odd"].tolist() == [[7, 44]]


def test_number_is_not_spread_over_a_whole_field():
    (fault,) = two_steps("Stray", "floats", 0.5).faults.drain()
    assert "observation/odd has shape (), but observation_space says (2,)" in fault


def test_mission_is_refused_unless_it_is_constant_or_ignored():
    with pytest.raises(InputError, match=r"set env\.ignored to \[observation/mission\]"):
        plan_for(ERRAND, {"count": 2})
    assert len(prepare(draft_for(ERRAND, {"count": 1})).warnings) == 1
    ignoring = draft_for(ERRAND, {"count": 2}, env__ignored=["observation/mission"])
    assert prepare(ignoring).warnings == []


def test_mask_that_comes_late_in_an_episode_is_obeyed():
    sizes = {"collect__streams": 1, "collect__block_length": 100}
    (rows,) = Rollout(plan_for(CURFEW, {"start": 90}, **sizes)).segments()
    forbidden = (rows["observation"][:, 0] >= 90) & (rows["observation"][:, 0] < 95)
    assert rows["action"][forbidden].tolist() == [0] * 5
    assert not rows[MASK][forbidden, 1].any()


def test_mask_that_the_check_has_not_seen_is_refused():
    copies = copies_of(CURFEW, {"start": 1}, env__strict=True)
    require_spaces(copies, plan_for(quirky_toy("Walk")).spaces, CURFEW)
    copies.reset([0])
    with pytest.raises(InputError, match=r"action_mask that rules out.*from `reset` too"):
        copies.step(np.zeros(1, int))


@pytest.mark.parametrize("barred", [-np.inf, -1e9])
def test_mask_for_logits_is_refused(barred):
    with pytest.raises(InputError, match=r"action_mask holds -.*`mask == 0`"):
        plan_for(CURFEW, {"start": 2, "mask": [0, barred]})
