"""Wrappers that normalise by statistics of their own."""

from contextlib import closing

import pytest

from repertory.config.schema import EnvConfig
from repertory.config.upgrade import upgrade
from repertory.envs.make.factory import EnvFactory
from repertory.envs.step.copies import make_copies
from repertory.errors import InputError
from tests.builders import draft_for, plan_for, quirky_toy

REWARDS, OBSERVATIONS = "set normalize.rewards to", "set normalize.observations to"
BOTH = "set normalize.observations and normalize.rewards to"


@pytest.mark.parametrize(
    ("name", "kwargs", "wrappers", "cure"),
    [
        ("Walk", {}, ["NormalizeObservation", "RecordEpisodeStatistics"], OBSERVATIONS),
        ("standardized", {"what": "rewards"}, ["NormalizeObservation"], BOTH),
        ("standardized_batch", {}, [], REWARDS),
        ("batch_of", {"name": "standardized", "what": "rewards"}, [], REWARDS),
        ("batch_of", {"name": "standardized", "what": "rewards", "is_async": True}, [], REWARDS),
        ("Shell", {}, [], REWARDS),
    ],
)
def test_running_normalizer_is_refused_with_the_key_that_replaces_it(name, kwargs, wrappers, cure):
    with pytest.raises(InputError, match=cure):
        plan_for(quirky_toy(name), kwargs, env__wrappers=wrappers)


def test_frozen_statistics_are_accepted():
    assert plan_for(quirky_toy("frozen")).config.env.strict


def test_run_that_was_stored_with_such_a_wrapper_still_plays():
    stored = upgrade(draft_for(quirky_toy("standardized"), {"what": "rewards"}).values)
    with closing(make_copies(EnvFactory(EnvConfig(**stored["env"])), 0, 1)) as copies:
        copies.reset([0])
        assert copies.faults.drain() == []
