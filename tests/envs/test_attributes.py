"""Attributes that are methods or properties."""

from contextlib import closing

import pytest
from gymnasium.vector import AsyncVectorEnv
from gymnasium.wrappers import TimeLimit

from repertory.envs.attributes import assign_to_vector
from repertory.errors import InputError
from tests.builders import copies_of, plan_for, quirky_toy
from tests.envs.stateful_toys import Locked


@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        ("Staircase", {}),
        ("batch_of", {"name": "Staircase"}),
        ("batch_of", {"name": "Staircase", "is_async": True}),
    ],
)
def test_method_is_called_with_each_value(name, kwargs):
    with closing(copies_of(quirky_toy(name), kwargs)) as copies:
        for floor in (2, 5):
            copies.assign(f'{{"go_to": {floor}}}')
            copies.reset([0])
            assert copies.observations["observation"] == floor


@pytest.mark.parametrize(
    ("name", "problem"),
    [("floor", "floor is a read-only property"), ("show", "show is a method.*take one value")],
)
def test_attribute_that_can_take_no_value_is_refused_in_one_sentence(name, problem):
    with pytest.raises(InputError, match=rf"curriculum: {problem}[^.\n]*\.$"):
        plan_for(quirky_toy("Staircase"), curriculum=[{"set": {name: 1}}])


def test_async_workers_outlive_a_method_and_a_refusal():
    with closing(AsyncVectorEnv([lambda: TimeLimit(Locked(), 5)] * 2)) as env:
        assign_to_vector(env, '{"go_to": 3}')
        assert env.get_attr("floor") == (3, 3)
        with pytest.raises(InputError, match="floor is a read-only property"):
            assign_to_vector(env, '{"floor": 1}')
        assign_to_vector(env, '{"length": 9}')
        assert env.get_attr("length") == (9, 9)
