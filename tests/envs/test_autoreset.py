"""Episodes of a vector environment arrive whole, though it does not say when it resets."""

import numpy as np
import pytest

from repertory.envs.step import autoreset
from repertory.errors import InputError
from repertory.experience.rows import FIRST, IDLE, TRUNCATED
from tests.builders import TOYS, copies_of

TALLY = f"{TOYS.with_name('vector_toys.py')}:Tally"


@pytest.fixture(autouse=True)
def _unhurried(monkeypatch):
    monkeypatch.setattr(autoreset, "_SECONDS", 60)


def first_copys_rows(count, **kwargs):
    """Its age and flags, and the rewards that it is paid."""
    copies, rows, paid = copies_of(TALLY, kwargs, count=2), [], 0
    copies.reset([0, 1])
    while len(rows) < count:
        copies.step(np.ones(2, np.int64))
        if not copies.flags[0] & IDLE:
            rows.append((copies.observations["observation"][0, 0], copies.flags[0]))
            paid += copies.reward[0]
    assert copies.faults.drain() == []
    return rows, paid


def episode(last):
    return [(1, 0), (2, 0), (last, TRUNCATED), (0, FIRST)]


@pytest.mark.parametrize("final", ["final_obs", "final_observation", "terminal_observation"])
@pytest.mark.parametrize("tensors", [False, True])
def test_last_observation_is_found_under_each_of_its_names(final, tensors):
    found = first_copys_rows(8, resets="same", final=final, pay=1, tensors=tensors)
    assert found == (episode(3) * 2, 6)


@pytest.mark.parametrize("sign", [{"pay": 1}, {"spread": 0}, {"weight": 1}], ids=str)
def test_reset_in_the_same_step_is_told_from_one_in_the_next(sign):
    paid = 6 * sign.get("pay", 0)
    assert first_copys_rows(8, resets="same", **sign) == (episode(2) * 2, paid)
    assert first_copys_rows(8, resets="next", **sign) == (episode(3) * 2, paid)


def test_episodes_too_long_to_try_show_the_mode_as_they_end(monkeypatch):
    monkeypatch.setattr(autoreset, "_MOST_STEPS", 2)
    assert first_copys_rows(8, resets="same", final="final_obs")[0] == episode(3) * 2
    assert first_copys_rows(11, resets="same", pay=1)[0][-4:] == episode(2)


def test_environment_that_never_resets_is_refused():
    with pytest.raises(InputError, match="never resets a copy whose episode has ended"):
        copies_of(TALLY, {"resets": "never"}, count=2)
