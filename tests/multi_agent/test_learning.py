"""Each way of giving policies to agents finds the optimum of a tiny game."""

import pytest

from tests.algorithms.settings import BUFFER, SETTINGS
from tests.builders import TOYS, fit, game, plan_for, score_of
from tests.learning import Above, assert_learns

SETTINGS = SETTINGS | {
    "mappo": SETTINGS["ppo"] | {"algo__name": "mappo"},
    "maddpg": BUFFER | {"algo__name": "maddpg", "algo__tau": 0.1, "network__hidden": [32]},
}
MODULES = TOYS.with_name("modules.py")


def plan_of(name, algo, kwargs=None, **keys):
    keys = SETTINGS[algo] | {"algo__gamma": 0.9, "steps": 10**7} | keys
    return plan_for(game(name), kwargs, **keys)


def score(training):
    return score_of(training, episodes=40)


@pytest.mark.parametrize("policies", ["independent", "shared", "central"])
@pytest.mark.parametrize("algo", ["ppo", "a2c", "dqn", "td3", "sac"])
def test_each_shorthand_works_with_each_kind_of_algorithm(algo, policies):
    actions = "box" if algo in ("td3", "sac") else "discrete"
    plan = plan_of("Dials", algo, {"actions": actions}, agents__policies=policies)
    assert_learns(plan, 25, Above(0.75), score)


@pytest.mark.parametrize("algo", ["mappo", "maddpg"])
@pytest.mark.parametrize("actions", ["multi", "box"])
@pytest.mark.parametrize(
    "agents", [{"policies": "independent"}, {"policies": "shared", "pad": True}]
)
def test_central_critics_learn_with_unequal_spaces(algo, actions, agents):
    plan = plan_of("Dials", algo, {"actions": actions, "unequal": True}, agents=agents)
    assert_learns(plan, 25, Above(0.85), score)


@pytest.mark.parametrize(
    ("algo", "keys", "kwargs"),
    [
        ("mappo", {}, {}),
        ("mappo", {}, {"state": True}),
        ("maddpg", {}, {}),
        ("maddpg", {"algo__team_critic": True}, {}),
        ("maddpg", {"algo__critic_module": f"{MODULES}:Critic"}, {}),
    ],
)
def test_speaker_and_listener_agree_on_a_language(algo, keys, kwargs):
    assert_learns(plan_of("Signal", algo, kwargs, **keys), 40, 1, score)


@pytest.mark.parametrize(
    ("algo", "keys"),
    [
        ("ppo", {}),
        ("ppo", {"agents__policies": "central"}),
        ("dqn", {"replay__prioritized": True, "algo__gamma": 0.5}),
        ("mappo", {}),
        ("maddpg", {"replay__prioritized": True}),
        ("maddpg", {"algo__team_critic": True, "algo__gamma": 0.5}),
    ],
)
def test_agents_that_die_join_and_pause_on_block_edges_earn_all_they_can(algo, keys):
    """They act 18 times in all, and random play earns half."""
    blocks = {"collect__streams": 32, "collect__block_length": 4}
    assert_learns(plan_of("Shifts", algo, **blocks, **keys), 40, Above(0.85 * 18 / 4), score)


def test_shared_policy_tells_its_agents_apart_only_if_it_is_told():
    assert score(fit(plan_of("Twins", "ppo"), 10)) == 0
    assert_learns(plan_of("Twins", "ppo", agents__identify=True), 10, 1, score)
    plan = plan_of("Twins", "ppo", agents__policies={"twin_0": "a", "twin_1": "b"})
    assert_learns(plan, 10, 1, score)


def test_agents_give_only_if_rewards_are_shared():
    assert score(fit(plan_of("Gift", "ppo"), 5)) == 0
    assert_learns(plan_of("Gift", "ppo", agents__rewards="shared"), 5, 2, score)


@pytest.mark.parametrize(
    ("algo", "policies", "fetches", "keys"),
    [
        ("mappo", "shared", 40, {}),
        ("ppo", "central", 80, {"algo__learning_rate": 0.003}),  # One memory holds both cues.
        ("dqn", "independent", 40, {}),
        ("maddpg", "shared", 40, {}),
    ],
)
def test_each_agent_remembers_its_own_cue(algo, policies, fetches, keys):
    keys = keys | {"agents__policies": policies, "collect__streams": 16, "collect__block_length": 8}
    assert_learns(plan_of("Cues", algo, network__lstm=16, **keys), fetches, Above(0.85), score)


@pytest.mark.parametrize(("algo", "policies"), [("mappo", "shared"), ("ppo", "central")])
def test_agents_learn_from_pixels(algo, policies):
    keys = {"agents__policies": policies, "algo__learning_rate": 0.001, "network__cnn_size": 32}
    assert_learns(plan_of("Dials", algo, {"pixels": True}, **keys), 10, 1, score)


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_self_play_masters_nim(algo):
    """Against random play the best return is 1 as the first player, and 0.69 as the second."""
    plan = plan_of("Nim", algo, agents={"pool": 2, "pool_every": 500})
    assert_learns(plan, 40, Above(0.65), score)
