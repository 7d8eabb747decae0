"""An episode's limit is found wherever it is declared."""

import pytest

from repertory.envs.make.factory import EnvFactory
from tests.builders import draft_for, quirky_toy

TIME_LIMIT = {"id": "TimeLimit", "kwargs": {"max_episode_steps": 40_000}}


@pytest.mark.parametrize(
    ("name", "kwargs", "keys", "limit"),
    [
        (quirky_toy("Walk"), {}, {}, None),
        (quirky_toy("Walk"), {}, {"env__wrappers": [TIME_LIMIT]}, 40_000),
        (quirky_toy("limited"), {}, {"env__max_episode_steps": 60_000}, 50_000),
        (quirky_toy("batch_of"), {"name": "limited"}, {}, 50_000),
        ("CartPole-v1", {}, {}, 500),
        ("CartPole-v1", {}, {"env__max_episode_steps": 70_000}, 70_000),
        ("mpe/simple_spread-v4", {"max_cycles": 35_000}, {}, 35_000),
    ],
)
def test_limit_is_that_of_the_tightest_layer(name, kwargs, keys, limit):
    factory = EnvFactory(draft_for(name, kwargs, **keys).config.env)
    factory.make(0, 1).close()
    assert factory.episode_limit == limit
