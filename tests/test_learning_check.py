"""`assert_learns` stops early only for a value that stays."""

import pytest

from tests.builders import plan_for
from tests.learning import assert_learns


def fetches_until_five(values):
    def train(plan, fetches, after_update):
        return next(filter(after_update, values), values[-1])

    return assert_learns(plan_for("Toy"), len(values), 5, measure=float, train=train)[1]


def test_value_that_stays_ends_the_training_and_a_late_one_is_waited_for():
    assert fetches_until_five([1, 5, 5, 5, 5, 5, 5, 5, 5, 5]) == 4
    assert fetches_until_five([1, 2, 2, 3, 3, 3, 4, 4, 4, 5]) == 10


def test_value_that_passes_through_fails():
    with pytest.raises(AssertionError, match="is not 5"):
        fetches_until_five([1, 5, 5, 6, 6, 6, 6, 6, 6, 6])
