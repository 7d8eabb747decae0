"""Which runs have their evaluations put off."""

import pytest

from tests.builders import plan_for, slow_toy


@pytest.mark.parametrize(
    ("toy", "evaluation", "share"),
    [
        ("Computing", {}, 0.25),
        ("Computing", {"every": 100}, None),
        ("Computing", {"max_share": None}, None),
        ("Waiting", {}, None),
    ],
)
def test_evaluations_are_bounded_where_they_take_a_core_from_training(toy, evaluation, share):
    assert plan_for(slow_toy(toy), evaluation=evaluation).config.evaluation.max_share == share
