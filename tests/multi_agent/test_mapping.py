"""Who plays whom: maps, frozen policies, past versions and opponents."""

import numpy as np
import pytest
import torch

import repertory
from repertory.agent.acting import snapshot
from repertory.errors import InputError
from repertory.planning.resolve import stored_plan
from repertory_learner.hardware.transfer import to_batch
from repertory_learner.training import Training
from tests.algorithms.settings import SETTINGS
from tests.builders import CPU, Rollout, evaluate, fit, game, plan_for, score_of
from tests.games import ListedShifts, Signal

PPO = SETTINGS["ppo"]
APART = {"policies": "independent"}


def always(training, action):
    """Makes every policy that learns choose this action."""
    with torch.no_grad():
        for _, policy in training.policy.own.members:
            policy.network.layers[-1].bias[0, action] = 100
    training._publish()
    return training


def saved(training, tmp_path):
    training.checkpoint().save(path := tmp_path / "other.safetensors")
    return path


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("Twins", {"agents__policies": {"twin_0": "a", "twin_2": "a"}}, "names twin_2, and there"),
        ("Twins", {"agents__policies": {"twin_0": "a"}}, "leaves out twin_1"),
        ("Twins", {"agents__policies": "together"}, "must be independent, shared, central"),
        ("Signal", {"agents__policies": {"speaker": "a", "listener": "a"}}, "to listener.*pad"),
        ("Twins", {"agents__teams": {"a": ["twin_0"], "b": ["twin_0"]}}, "names twin_0 twice"),
        ("Twins", {"agents__frozen": {"twins": "random"}}, "no policy twins. Did you mean twin"),
        ("Twins", {"agents__frozen": {"twin": "random"}}, "leaves no policy to train"),
        ("Twins", {"agents": APART | {"frozen": {"twin_0": "nowhere"}}}, "nowhere"),
        ("Twins", {"agents": {"policies": "central", "pool": 2}}, "more than the one central"),
        ("Twins", {"agents__policies": "central", "algo__name": "mappo"}, "cannot be central"),
        ("Twins", {"algo__name": "td3"}, "continuous actions.* for twin_0"),
        ("Nim", {"algo__name": "maddpg"}, "these take turns. Use --algo ppo or"),
        ("Nim", {"agents__policies": "central"}, "where agents take turns"),
    ],
)
def test_mapping_that_cannot_work_is_refused_by_name(name, keys, message):
    with pytest.raises(InputError, match=message):
        plan_for(game(name), **keys)


def test_keys_and_algorithms_for_games_are_refused_with_one_agent():
    with pytest.raises(InputError, match="agents is for a game of several"):
        plan_for("Match", agents__policies="independent")
    with pytest.raises(InputError, match="mappo trains several agents"):
        plan_for("Match", algo__name="mappo")


def test_ids_are_found_as_people_write_them():
    assert list(plan_for("simple_tag-v4").mapping.policies) == ["adversary", "agent"]
    assert plan_for("classic/tictactoe-v3").config.agents.follow == "player"
    cycle = plan_for("mpe2.simple_spread_v4:env", {"N": 2})
    assert (cycle.spaces.takes_turns, len(cycle.spaces.names)) == (False, 2)
    with pytest.raises(InputError, match="Use mpe/simple_spread-v4"):
        plan_for("mpe/simple_spread-v2")


@pytest.mark.parametrize("policies", ["independent", "shared", "central"])
@pytest.mark.parametrize("choice", [0, 1])
def test_policy_adapts_to_a_frozen_partner_that_stays_as_it_was(tmp_path, policies, choice):
    partner = Training(plan_for(game("Twins"), agents__policies=policies), CPU)
    path = saved(always(partner, 2 * (policies == "central") + choice), tmp_path)
    plan = plan_for(game("Twins"), agents=APART | {"frozen": {"twin_1": str(path)}}, **PPO)
    before = snapshot(Training(plan, CPU).policy.guests)
    training = fit(plan, 5)
    np.testing.assert_equal(snapshot(training.policy.guests), before)
    assert score_of(training) == 1

    training.checkpoint().save(ours := tmp_path / "ours.safetensors")
    path.unlink()
    actions = repertory.load(ours).act({"twin_0": [1.0], "twin_1": [1.0]})
    assert actions == {"twin_0": 1 - choice, "twin_1": choice}
    assert stored_plan(plan.spec("id").config, plan.spec("id").spaces).policy().guests


def test_frozen_policy_of_another_game_is_refused(tmp_path):
    for other in (plan_for(game("Signal")), plan_for("Match")):
        path = saved(Training(other, CPU), tmp_path)
        with pytest.raises(InputError, match="was trained for"):
            plan_for(game("Twins"), agents=APART | {"frozen": {"twin_1": str(path)}})


def test_past_versions_play_their_share_and_are_not_trained_on():
    keys = {"agents": {"pool": 3, "pool_share": 0.75}, "normalize__rewards": False}
    plan = plan_for(game("Duel"), **keys)
    training = always(Training(plan, CPU), 1)
    for past in training.policy.pool:
        past.members[0][1].network.layers[-1].bias[0, 0] = 100
    training._publish()
    rollout = Rollout(plan)
    rollout.weights = training.weights
    batch = to_batch(rollout.segments(), plan, CPU).policies[0]
    assert (batch.action[batch.is_step] == 1).all()
    steps, wins = batch.is_step.view(-1, 32, 2), batch.reward.view(-1, 32, 2)
    assert wins.sum((0, 1)).tolist() == pytest.approx([0.375 * 32 * 32] * 2, rel=0.1)
    assert steps.sum() == 2 * 32 * 32 - wins.sum()


def test_pool_takes_the_newest_weights_in_place_of_its_oldest():
    training = fit(plan_for(game("Duel"), agents={"pool": 2, "pool_every": 128}, **PPO), 7)
    assert training.trainer.pooled_at.tolist() == [384, 256]
    newest, older = map(snapshot, training.policy.pool)
    np.testing.assert_equal(newest, snapshot(training.policy.own))
    assert not np.array_equal(newest["0.network.layers.1.bias"], older["0.network.layers.1.bias"])


def test_score_is_the_followed_policys_against_a_fixed_opponent_from_each_side(tmp_path):
    loser = str(saved(always(Training(plan_for(game("Duel")), CPU), 0), tmp_path))
    path = tmp_path / "ours.safetensors"
    for agents, score, within in [
        ({}, 0, 0),
        ({"follow": "twin", "opponent": loser}, 1, 0),
        ({"follow": "twin"}, 0.5, 0.1),
    ]:
        always(Training(plan_for(game("Duel"), agents=agents), CPU), 1).checkpoint().save(path)
        result, _ = evaluate(path, 400, 0)
        assert result["mean_return"] == pytest.approx(score, abs=within)
        assert list(result["agents"].values()) == pytest.approx([score] * 2, abs=1.5 * within)
        assert evaluate(path, 400, 0)[0] == result


def test_warm_start_takes_the_policies_that_learn(tmp_path):
    path = saved(always(Training(plan_for(game("Duel")), CPU), 1), tmp_path)
    training = Training(plan_for(game("Duel"), warm_start=str(path), agents__pool=2), CPU)
    for policy_set in (training.policy.own, *training.policy.pool):
        assert policy_set.members[0][1].network.layers[-1].bias[0, 1] == 100


def test_loaded_team_takes_and_gives_dicts_or_lists(tmp_path):
    policy, env = repertory.load(saved(Training(plan_for(game("Signal")), CPU), tmp_path)), Signal()
    env.step(actions := policy.act(env.reset()[0]))
    assert policy.action_space.contains(actions)
    with pytest.raises(InputError, match=r"no agent speakr\. Did you mean speaker"):
        policy.act({"speakr": 0})
    with pytest.raises(InputError, match=r"listener: observation has shape \(2,\)"):
        policy.act({"listener": [0.0, 1.0]})

    policy = repertory.load(saved(Training(plan_for(game("ListedShifts")), CPU), tmp_path))
    actions = policy.act(ListedShifts().reset(), explore=True)
    assert [action is None for action in actions] == [False, False, True, False]

    plan = plan_for(game("Nim"), {"masks_in_info": True})
    policy = repertory.load(saved(always(Training(plan, CPU), 1), tmp_path))
    assert policy.act({"player_2": 1}, action_mask={"player_2": [1, 1]}) == {"player_2": 1}
    assert policy.act({"player_2": 1}, action_mask={"player_2": [1, 0]}) == {"player_2": 0}


def test_those_that_learn_beside_a_frozen_policy_are_evaluated_together():
    plan = plan_for("mpe/simple_tag-v4", agents=APART | {"frozen": {"agent_0": "random"}})
    assert plan.mapping.in_contest(np.arange(3)).tolist() == [[0, 0, 0, 1]] * 3


def test_self_play_without_evaluations_can_have_no_target():
    with pytest.raises(InputError, match="needs evaluations"):
        plan_for(game("Nim"), evaluation__episodes=0, target_return=0.5)
