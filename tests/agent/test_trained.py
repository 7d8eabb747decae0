"""A trained policy assumes nothing that its caller has left out, and leaves its threads alone."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch

from repertory.agent.acting import Acting
from repertory.errors import InputError
from repertory_learner.training import Training
from tests.agent.test_appraisal import SIGNS, loaded
from tests.builders import CPU, plan_for, quirky_toy


def test_policy_that_was_trained_with_masks_needs_one(tmp_path):
    policy = loaded(Training(plan_for(quirky_toy("Curfew"), {"start": 0}), CPU), tmp_path)
    assert policy.act([0], action_mask=[False, True]) == 1
    with pytest.raises(InputError, match="Pass action_mask"):
        policy.act([0])
    with pytest.raises(InputError, match="Pass action_mask"):
        policy.act_batch([[0]])


def test_agent_that_was_trained_with_masks_needs_one(tmp_path):
    plan = plan_for(quirky_toy("Couple"), {"name": "Curfew", "start": 0})
    policy = loaded(Training(plan, CPU), tmp_path)
    assert policy.act({"one": [0]}, action_mask={"one": [False, True]}) == {"one": 1}
    with pytest.raises(InputError, match="two was trained with masks"):
        policy.act({"one": [0], "two": [0]}, action_mask={"one": [False, True]})


def test_policy_refuses_a_number_that_its_field_cannot_hold(tmp_path):
    plan = plan_for(quirky_toy("Stray"), {"kind": "byte", "value": [1, 1]})
    with pytest.raises(InputError, match="observation/odd is 300"):
        loaded(Training(plan, CPU), tmp_path).act({"time": [0], "odd": [300, 0]})


def test_memories_are_not_lost_to_a_batch_of_another_size(tmp_path):
    policy = loaded(Training(plan_for("Match", network__gru=8), CPU), tmp_path)
    fresh, later = (policy.act_batch(SIGNS).values for _ in range(2))
    policy.reset()
    policy.act_batch(SIGNS)
    with pytest.raises(InputError, match=r"given 2 observations, and 3 the last time"):
        policy.act_batch(SIGNS[:2])
    assert policy.act_batch(SIGNS).values == pytest.approx(later)
    assert policy.act_batch(SIGNS[:2], first=[True] * 2).values == pytest.approx(fresh[:2], 1e-4)


def thread_counts():
    """Those that torch, OpenMP and any MKL would give the calling thread."""
    counts = re.findall(r"get_(?:num|max)_threads\(\) : (\d+)", torch.__config__.parallel_info())
    return set(map(int, counts))


@pytest.mark.parametrize(("width", "threads"), [(256, 1), (1024, 3)])
def test_only_a_small_policy_acts_on_one_thread_and_no_other_code_does(
    tmp_path, monkeypatch, request, width, threads
):
    training = Training(plan_for("CartPole-v1", network__hidden=[width, width]), CPU)
    policy, exploit, seen = loaded(training, tmp_path), Acting.exploit, []

    def watched(*arguments):
        with ThreadPoolExecutor(1) as other:
            seen.extend([thread_counts(), other.submit(torch.get_num_threads).result()])
        return exploit(*arguments)

    monkeypatch.setattr(Acting, "exploit", watched)
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(3)
    policy.act([0, 0, 0, 0])
    assert seen == [{threads}, 3]
    assert thread_counts() == {3}
