"""What a game stores, and what each policy's trainer is given of it."""

from collections import Counter

import numpy as np
import pytest
import torch

from repertory.extend import transition_minibatches
from repertory_learner.hardware.transfer import to_batch
from repertory_learner.training import Training
from tests.builders import CPU, Rollout, game, plan_for, windows_in
from tests.games import SHIFTS

ONE = {"collect__streams": 1, "collect__slots": 1, "normalize": {"rewards": False}}
BUFFER = {"algo__name": "dqn", "algo__updates_per_fetch": 1, "algo__n_step": 1}


def batches(plan, rounds):
    rollout = Rollout(plan)
    for _ in range(rounds):
        if len(windows := windows_in(rollout.segments(), plan.layout)):
            yield to_batch(windows, plan, CPU)


def steps_in(batch):
    """(time, reward, next time, terminated) of each step that is trained on."""
    time = batch.inputs.observations["observation"][..., 0]
    columns = (time[:-1], batch.reward[:-1], time[1:], batch.terminated[1:])
    return zip(*(column[batch.is_step[:-1]].tolist() for column in columns), strict=True)


@pytest.mark.parametrize("name", ["Shifts", "ListedShifts"])
@pytest.mark.parametrize("keys", [{}, BUFFER], ids=["queue", "buffer"])
@pytest.mark.parametrize("length", [1, 2, 3, 4, 5, 8])
def test_each_action_counts_once_wherever_agents_die_join_and_pause(name, keys, length):
    """An episode has eight rows, so over these lengths each event falls on every edge."""
    plan = plan_for(game(name), {"marked": True}, collect__block_length=length, **ONE, **keys)
    found = Counter(step for batch in batches(plan, 8) for step in steps_in(batch.policies[0]))
    expected = {}
    for number, (agent, times) in enumerate(SHIFTS.items(), 1):
        for time, following in zip(times, [*times[1:], times[-1] + 1], strict=True):
            dies = agent == "dies" and following == 4
            expected[time, 100 * number + time, following, dies] = length
    assert found == expected


def test_reports_have_each_agents_raw_return_and_count_joint_steps():
    keys = {"collect__block_length": 3, "agents__rewards": "shared"}
    rollout = Rollout(plan_for(game("Shifts"), {"marked": True}, **ONE, **keys))
    ended = [block.report.episodes for _ in range(8) for block in rollout.blocks()]
    by_hand = [100 * n * len(times) + sum(times) for n, times in enumerate(SHIFTS.values(), 1)]
    assert [r for episodes in ended for r in episodes.agent_returns] == by_hand * 3
    assert [r for episodes in ended for r in episodes.returns] == [np.mean(by_hand)] * 3
    assert [n for episodes in ended for n in episodes.lengths] == [7] * 3


def test_rewards_are_shared_within_teams():
    teams = {"odd": ["stays", "joins"], "even": ["dies", "pauses"]}
    agents = {"rewards": "shared", "teams": teams, "policies": "independent"}
    plan = plan_for(game("Shifts"), {"marked": True}, collect__block_length=8, agents=agents, **ONE)
    stays, _, _, pauses = ([s[1] for s in steps_in(b)] for b in next(batches(plan, 1)).policies)
    assert stays == [100, 101, 102, 103, 104 + 304, 105 + 305, 106 + 306]
    assert pauses == [400 + 200, 401 + 201 + 202 + 203, 404, 406]


def test_time_limit_bootstraps_every_agent_from_its_last_observation():
    plan = plan_for(game("Nim"), env__max_episode_steps=2, collect__block_length=3, **ONE)
    batch = next(batches(plan, 1)).policies[0]
    stones, taken = batch.inputs.observations["observation/stones"], 1 + batch.action[0]
    assert batch.is_step[:, 0].tolist() == [True, False, False, False]
    assert not batch.terminated.any()
    assert stones[1, 0] == stones[0, 0] - taken[0] - (1 + batch.action[1, 1])


@pytest.mark.parametrize("in_info", [False, True])
def test_seats_are_paid_for_the_whole_game_and_never_play_an_illegal_move(in_info):
    plan = plan_for(game("Nim"), {"masks_in_info": in_info}, collect__block_length=5, **ONE)
    rollout, paid, reported = Rollout(plan), np.zeros(2), np.zeros(2)
    for _ in range(40):
        blocks = rollout.blocks()
        batch = to_batch(rollout.segments(blocks), plan, CPU).policies[0]
        assert batch.terminated[1:][batch.reward[:-1] != 0].all()
        paid += batch.reward.sum(0).numpy()
        reported += np.reshape(blocks[0].report.episodes.agent_returns, (-1, 2)).sum(0)
        assert paid.tolist() == reported.tolist()
    assert rollout.faults() == []


@pytest.mark.parametrize("name", ["Shifts", "Nim"])
@pytest.mark.parametrize("policies", ["shared", "independent"])
def test_learners_lstm_gives_what_each_agents_gave(name, policies):
    keys = {"network__lstm": 4, "agents__policies": policies, "normalize__observations": False}
    plan = plan_for(game(name), collect__block_length=5, collect__streams=4, **keys)
    rollout, training = Rollout(plan), Training(plan, CPU)
    for _, policy in training.policy.own.members:
        torch.nn.init.normal_(policy.network.layers[-1].weight)
    training._publish()
    rollout.weights = training.weights
    for _ in range(6):
        batch = to_batch(rollout.segments(), plan, CPU)
        for own, (_, policy) in zip(batch.policies, training.policy.own.members, strict=True):
            arguments = policy.encode(own.inputs), own.inputs, own.action
            found = policy.log_prob_and_entropy(*arguments)[0]
            torch.testing.assert_close(found[own.is_step], own.memory["log_prob"][own.is_step])


def test_sequences_from_a_buffer_skip_the_rows_on_which_an_agent_waits():
    keys = BUFFER | {"network__lstm": 4, "algo__sequence_length": 8, "algo__burn_in": 0}
    plan = plan_for(game("Shifts"), collect__block_length=8, **ONE, **keys)
    pauses, policy = 3, plan.roles[0].plan.policy()
    batch = next(batches(plan, 1)).policies[0]
    features = transition_minibatches(batch, plan.settings, policy)[0].encode()[0].view(8, 4, -1)
    steps = batch.is_step[:-1, pauses]
    assert steps.nonzero().flatten().tolist() == [0, 3, 5, 6]
    alone = batch.inputs.map(lambda t: t[:, pauses, None])
    alone = alone.rows(0, 8).map(lambda t: t[steps] if len(t) > 1 else t)
    torch.testing.assert_close(features[steps, pauses], policy.encode(alone))


@pytest.mark.parametrize("state", [False, True])
def test_central_critic_sees_the_state_or_else_every_observation(state):
    plan = plan_for(game("Signal"), {"state": state}, algo__name="mappo", **ONE)
    speaker, listener = (own.inputs.observations for own in next(batches(plan, 1)).policies)
    if state:
        assert torch.equal(listener["context/observation"][..., 1], speaker["observation"].float())
    else:
        assert torch.equal(listener["context/observation/0"], speaker["observation"])
    assert plan_for(game("Signal"), {"state": state}).spaces.state is None


def test_central_critic_sees_the_game_from_before_a_waiting_agents_action():
    plan = plan_for(game("Shifts"), algo__name="mappo", collect__block_length=8, **ONE)
    batch = next(batches(plan, 1)).policies[0]
    time = batch.inputs.observations["context/observation/0"][..., 0]
    assert time[batch.is_step[:, 3], 3].tolist() == SHIFTS["pauses"]


def test_nan_from_one_agent_rebuilds_the_copy_and_is_never_stored():
    plan = plan_for(game("Shifts"), {"fails_at": 3}, collect__block_length=256, **ONE)
    rollout = Rollout(plan)
    (block,) = rollout.blocks()
    assert plan.layout.non_finite_field(block.rows) is None
    assert set(block.report.episodes.lengths) == {7}
    assert "step 3 of an episode (copy 0): stays: observation[1] is nan" in (rollout.faults()[0])
    assert all(
        b > a for a, _, b, _ in steps_in(to_batch(rollout.segments([block]), plan, CPU).policies[0])
    )


@pytest.mark.parametrize(("policies", "calls"), [("shared", 1), ("central", 1), ("independent", 3)])
def test_each_policy_is_called_once_for_all_its_agents_and_copies(policies, calls, monkeypatch):
    keys = {"agents__policies": policies, "collect__streams": 8, "collect__block_length": 10}
    plan = plan_for("mpe/simple_spread-v4", **keys, compile=False)
    kind, sizes = type(plan.roles[0].plan.policy()), []
    explore = kind.explore
    monkeypatch.setattr(kind, "explore", lambda p, s: sizes.append(len(s.stream)) or explore(p, s))
    Rollout(plan).blocks()
    assert sizes == [24 if policies == "shared" else 8] * calls * 10


@pytest.mark.parametrize("name", ["Lingering", "Pair"])
def test_game_that_is_written_loosely_still_ends(name):
    (block,) = Rollout(plan_for(game(name), collect__block_length=8, **ONE)).blocks()
    assert block.report.episodes.lengths == [1] * 4


def test_seat_that_is_cut_off_out_of_turn_has_moves_to_bootstrap_from():
    plan = plan_for("classic/tictactoe-v3", env__max_episode_steps=4, **ONE, **BUFFER)
    batch = next(batches(plan, 1)).policies[0]
    assert batch.inputs.mask[1][batch.is_step[0]].any(1).all()


def test_central_policy_is_shown_nothing_of_an_agent_that_is_absent():
    plan = plan_for(game("Shifts"), agents__policies="central", collect__block_length=8, **ONE)
    shown = next(batches(plan, 1)).policies[0].inputs.observations
    assert shown["observation/3"][:8, 0, 0].tolist() == [0, 1, 0, 0, 4, 0, 6, 7]
