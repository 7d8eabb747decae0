"""Each algorithm has one set of defaults, which follow a task only by rules without a jump."""

from itertools import pairwise

import pytest
from gymnasium.spaces import Box, Discrete

from repertory.config.draft import Draft, leaves
from repertory.planning.resolve import resolve
from repertory.spaces.agent import Spaces
from repertory.spaces.game import TeamSpaces

BY_SIZE = {
    "initial_deviation",
    "noise_correlation",
    "gae_lambda",
    "entropy_weight",
    "max_deviation",
}


def learning_keys(name, spaces, **keys):
    config = resolve(Draft({"env": "Any", "algo": {"name": name}, **keys}), spaces).config
    return dict(leaves(config.model_dump(include={"algo", "network", "normalize"})))


def vectors(observed=8, size=2):
    return Spaces.of(Box(-1, 1, (observed,)), Box(-1, 1, (size,)))


@pytest.mark.parametrize("name", ["ppo", "sac"])
def test_neither_the_budget_nor_the_observations_size_changes_how_it_learns(name):
    usual = learning_keys(name, vectors())
    assert learning_keys(name, vectors(observed=400)) == usual
    for steps in (50_000, 200_000, 5_000_000):
        assert learning_keys(name, vectors(), steps=steps) == usual


@pytest.mark.parametrize("name", ["ppo", "sac"])
def test_another_action_only_lowers_the_noise_and_lambda_a_little(name):
    found = [learning_keys(name, vectors(size=size)) for size in range(2, 10)]
    for fewer, more in pairwise(found):
        changed = {key for key in fewer if fewer[key] != more[key]} - {"algo.target_entropy"}
        assert "algo.noise_correlation" in changed
        for key in changed:
            assert key.removeprefix("algo.") in BY_SIZE
            assert 0.6 * fewer[key] < more[key] < fewer[key]


@pytest.mark.parametrize("action", [Box(-1, 1, (5,)), Discrete(3)])
def test_mappo_gets_what_ppo_gets(action):
    alone = Spaces.of(Box(-1, 1, (8,)), action)
    game = TeamSpaces.joining({"first": alone, "second": alone})
    assert learning_keys("mappo", game) | {"algo.name": "ppo"} == learning_keys("ppo", alone)
