"""What an agent is paid after it has terminated, and what else a game could lose."""

from collections import Counter

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from repertory.experience.rows import FIRST, TERMINATED, TRUNCATED
from repertory.multi_agent.views import Each
from repertory.spaces.agent import Spaces
from repertory.spaces.game import FLAGS, TeamSpaces
from tests.builders import TOYS, Rollout, copies_of, fit, plan_for, score_of
from tests.multi_agent.test_lanes import BUFFER, ONE, batches, steps_in


def named(name):
    return f"{TOYS.with_name('team_toys.py')}:{name}"


def steps_of(agent, kwargs, length, keys, episodes=4):
    """Of `Raid`, whose episodes have 7 rows."""
    keys = {"agents__policies": "independent", "algo__gamma": 0.5, **ONE, **keys}
    plan = plan_for(named("Raid"), kwargs, collect__block_length=length, **keys)
    each = (batch.policies[agent] for batch in batches(plan, episodes * 7 // length))
    return Counter(step for batch in each for step in steps_in(batch))


@pytest.mark.parametrize("keys", [{}, BUFFER], ids=["queue", "buffer"])
@pytest.mark.parametrize("length", [1, 2, 14])
def test_win_after_a_death_is_credited_to_the_last_step(keys, length):
    # It dies at time 2, for -1. The win of 16 comes four steps later, and counts 1/16.
    assert steps_of(0, {}, length, keys) == {(0, 0, 1, False): 4, (1, -1 + 1, 2, True): 4}
    assert steps_of(1, {}, length, keys)[5, 16, 6, True] == 4


def test_rewards_shared_after_a_death_are_credited_too():
    found = steps_of(0, {"pays_the_dead": False}, 2, {"agents__rewards": "shared"})
    assert found[1, -1 + 1, 2, True] == 4


@pytest.mark.parametrize("keys", [{}, BUFFER], ids=["queue", "buffer"])
@pytest.mark.parametrize("length", [1, 2, 14])
def test_agent_that_returns_ends_its_old_step_there(keys, length):
    # It is paid 8 at time 3, one step after its death. It is back at 4, and away again at 5.
    found = steps_of(0, {"returns": True}, length, keys)
    assert found == {(0, 0, 1, False): 4, (1, -1 + 4, 4, True): 4, (4, 16, 6, True): 4}


def test_joint_critic_of_an_agent_that_is_gone_goes_on_to_the_win():
    plan = plan_for(named("Raid"), algo="maddpg", collect__block_length=7, **ONE)
    batch = next(batches(plan, 1))
    _, rewards, _, terminated = zip(*steps_in(batch.policies[0]), strict=True)
    assert rewards == (0, -1, 0, 0, 0, 16)
    assert terminated == (False,) * 5 + (True,)
    is_there = [True] * 2 + [False] * 4
    assert batch.is_live[0, :, 0].tolist() == batch.acts[0, :, 0].tolist() == is_there


def test_game_that_never_pays_the_dead_has_their_steps_at_once():
    plan = plan_for(named("Raid"), {"pays_the_dead": False}, collect__block_length=7, **ONE)
    rollout = Rollout(plan)
    rollout.segments()
    assert rollout.segments()[FLAGS][0, 2:7, 0].tolist() == [TERMINATED, 0, 0, 0, 0]


def test_agent_learns_to_give_its_life_for_the_win():
    keys = {"collect__streams": 8, "collect__block_length": 16, "network__hidden": [8]}
    plan = plan_for(
        named("Sacrifice"), algo__learning_rate=0.02, agents__policies="independent", **keys
    )
    assert score_of(fit(plan, 8)) == (-1 + 16 + 16) / 2


@pytest.mark.parametrize(
    ("ending", "flag"),
    [("terminated", TERMINATED), ("truncated", TRUNCATED), ("done", TRUNCATED)],
)
def test_all_alone_ends_a_game(ending, flag):
    copies, flags = copies_of(named("Duet"), {"ending": ending}), []
    copies.reset([0])
    for _ in range(3):
        copies.step(np.zeros((1, 2)))
        flags.append((copies.flags[0], *copies.observations[FLAGS][0] & (TERMINATED | TRUNCATED)))
    assert flags == [(0, 0, 0), (flag, flag, flag), (FIRST, 0, 0)]


def test_reward_for_no_agent_is_not_dropped_in_silence():
    copies = copies_of(named("Duet"), {"payee": "team"})
    copies.reset([0])
    copies.step(np.zeros((1, 2)))
    assert "rewards has 'team', which is not in `possible_agents`" in copies.faults.drain()[0]


def test_padding_keeps_what_float32_would_round():
    clock, dial = Box(0, 2e9, (1,), np.float64), Box(0, 1, (2,))
    team = TeamSpaces.joining({"a": Spaces(clock, Discrete(2)), "b": Spaces(dial, Discrete(2))})
    shown = team.empty_observations(1)
    shown["observation/0"][:] = 1_700_000_030
    lanes = Each(team, [0, 1], identify=False).observations(shown)
    assert lanes["observation"][0, 0].tolist() == [1_700_000_030, 0]
