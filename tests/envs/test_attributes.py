"""Attributes that are methods or properties."""

from contextlib import closing

import pytest

from repertory.errors import InputError
from tests.builders import copies_of, plan_for, quirky_toy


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
