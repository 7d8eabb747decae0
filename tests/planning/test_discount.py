"""The default discount is 1 - 5 / T for episodes of T steps, from 0.99 to 0.995."""

from pathlib import Path

import pytest
from gymnasium.spaces import Box, Dict

from repertory.config.draft import Draft
from repertory.planning import discount, preflight
from repertory.planning.discount import Length, discounted
from repertory.planning.resolve import resolve
from repertory.spaces.agent import Spaces
from repertory_learner.training import Training
from tests.builders import CPU, draft_for, plan_for

TOYS = Path(__file__).with_name("timed_toys.py")
RUNNER = f"{TOYS}:Runner"
TWICE = [{"id": f"{TOYS}:Repeated", "kwargs": {"times": 2}}]
GOAL_KEYS = ("observation", "achieved_goal", "desired_goal")
PLAYED = "in random play, for which steps are fast enough"


@pytest.fixture(autouse=True)
def without_other_trials(monkeypatch):
    """They start processes and build networks."""
    monkeypatch.setattr(preflight, "isolated", lambda *_: None)
    monkeypatch.setattr(preflight, "dry_run", lambda *_, **__: None)


def discount_of(name, kwargs=None, is_fast=True, **keys):
    draft = draft_for(name, kwargs, **keys)
    plan = preflight.prepare(draft, spare_copy=True, is_fast=is_fast).plan
    assert plan.settings.gamma == plan.config.algo.gamma
    return plan.settings.gamma, plan.origins["algo.gamma"]


@pytest.mark.parametrize(
    ("name", "kwargs", "keys", "steps", "gamma"),
    [
        ("Pendulum-v1", {}, {"algo": "sac"}, 200, 0.99),
        ("Pendulum-v1", {}, {"env__max_episode_steps": 625}, 625, 0.992),
        ("MountainCarContinuous-v0", {}, {"env__single_instance": True}, 999, 0.995),
        ("envpool:CheetahRun-v1", {}, {"algo": "sac"}, 1_000, 0.995),
        (RUNNER, {}, {"env__max_episode_steps": 1_250, "env__wrappers": TWICE}, 625, 0.992),
        (f"{TOYS}:repeated_inside", {"times": 2, "limit": 1_250}, {}, 1_250, 0.995),
        (f"{TOYS}:Suite", {"seconds": 25}, {}, 1_000, 0.995),
        (f"{TOYS}:Suite", {"seconds": 31.25}, {"env__wrappers": TWICE}, 625, 0.992),
        (f"{TOYS}:Relay", {"moves": 9_999}, {"env__max_episode_steps": 1_250}, 625, 0.992),
        (
            "mpe/simple_spread-v4",
            {"max_cycles": 625, "continuous_actions": True},
            {"algo": "mappo"},
            625,
            0.992,
        ),
    ],
)
def test_declared_limit_counts_in_an_agents_steps(name, kwargs, keys, steps, gamma):
    expected = gamma, f"rule: episodes last up to {steps:,} steps"
    assert discount_of(name, kwargs, is_fast=False, **keys) == expected


@pytest.mark.parametrize(
    ("name", "kwargs", "steps", "gamma"),
    [
        ("Runner", {"length": 1, "ending": "terminated"}, 1, 0.99),
        ("Runner", {"length": 625}, 625, 0.992),
        ("Runner", {"length": 1_000}, 1_000, 0.995),
        ("Runner", {"length": 625, "ending": "terminated"}, 625, 0.992),
        ("Runner", {"length": 40, "fall": 0.05}, 40, 0.99),
        ("Runner", {"length": 40, "fall": 0.02, "ending": "terminated"}, 40, 0.99),
        ("runners", {"mode": "NextStep", "length": 40, "fall": 0.05}, 40, 0.99),
        ("runners", {"mode": "SameStep", "length": 40, "fall": 0.05}, 40, 0.99),
        ("Relay", {"moves": 1_250}, 625, 0.992),
    ],
)
def test_limit_that_the_environment_counts_itself_is_found_by_playing(name, kwargs, steps, gamma):
    expected = gamma, f"rule: episodes last up to {steps:,} steps {PLAYED}"
    assert discount_of(f"{TOYS}:{name}", kwargs) == expected


@pytest.mark.parametrize("kwargs", [{}, {"length": 1_000, "fall": 0.05}])
def test_episodes_count_as_long_if_they_never_end_or_only_by_falls(kwargs):
    expected = 0.995, f"rule: episodes showed no limit within 1,000 steps {PLAYED}"
    assert discount_of(RUNNER, kwargs) == expected


@pytest.mark.parametrize(
    ("kwargs", "keys", "reason"),
    [
        ({"pause": 0.003}, {}, ", and steps are too slow for the check to play one"),
        ({}, {"env__single_instance": True}, ""),
        ({}, {"lockstep": True, "collect__workers": True}, ""),
    ],
)
def test_slow_simulator_or_device_takes_no_step_for_it(tmp_path, kwargs, keys, reason):
    calls = tmp_path / "calls"
    found = discount_of(RUNNER, kwargs | {"calls": str(calls)}, is_fast=False, **keys)
    assert found == (0.99, f"rule: the episodes' length is unknown{reason}")
    assert len(calls.read_text()) == 64  # Those of any check.


def test_lockstep_gets_the_same_discount_at_any_speed(monkeypatch):
    monkeypatch.setattr(discount, "_PLAY_SECONDS", 0)
    monkeypatch.setattr(discount, "_MOST_SECONDS", 0)
    assert discount_of(RUNNER, {"length": 625}, is_fast=False, lockstep=True)[0] == 0.992
    assert discount_of(RUNNER, {"length": 625}, is_fast=True)[0] == 0.99


@pytest.mark.parametrize(("attribute", "limit"), [("length", None), ("_max_episode_steps", 5)])
def test_last_stage_of_a_curriculum_counts(attribute, limit):
    stages = [{"set": {attribute: 10}, "until": {"return": 1}}, {"set": {attribute: 625}}]
    assert discount_of(RUNNER, curriculum=stages, env__max_episode_steps=limit)[0] == 0.992


@pytest.mark.parametrize(
    ("name", "keys", "gamma"),
    [
        (RUNNER, {"algo__gamma": 0.9}, 0.9),
        (RUNNER, {"defaults": "classic"}, 0.99),
        (RUNNER, {"algo": "td3"}, 0.99),
        ("CartPole-v1", {}, 0.99),
    ],
)
def test_other_runs_keep_their_discount(name, keys, gamma):
    found, origin = discount_of(name, env__max_episode_steps=1_000, **keys)
    assert found == gamma
    assert not origin.startswith("rule")


@pytest.mark.parametrize(("own", "gamma"), [(0.9, 0.95), (0.999, 0.999)])
def test_algorithms_own_default_is_the_floor(own, gamma):
    defaults = discounted(Draft({"algo": {"gamma": own}}), plan_for(RUNNER), Length.declared(100))
    assert defaults.values["algo"]["gamma"] == gamma


@pytest.mark.parametrize(
    ("algo", "limit", "gamma"),
    [
        ("sac", None, 0.95),
        ("sac", 50, 0.95),
        ("sac", 250, 0.98),
        ("sac", 5_000, 0.995),
        ("td3", 5_000, 0.95),
    ],
)
def test_hindsight_lowers_the_floor(algo, limit, gamma):
    spaces = Spaces.of(Dict(dict.fromkeys(GOAL_KEYS, Box(-1, 1, (2,)))), Box(-1, 1, (2,)))
    draft = Draft({"env": "Any", "algo": {"name": algo}, "replay": {"hindsight": True}})
    assert resolve(draft, spaces, length=Length.declared(limit)).settings.gamma == gamma


def test_resumed_run_keeps_its_discount():
    plan = plan_for(RUNNER, env__max_episode_steps=625)
    stored = Draft(plan.config.model_dump(mode="json"))
    resumed = resolve(stored, plan.spaces, resumed=True, length=Length.declared(1_000))
    assert resumed.settings.gamma == 0.992


def test_warm_start_keeps_the_discount_of_the_critics_that_it_takes_over(tmp_path):
    source = plan_for(RUNNER, algo__name="td3", algo__gamma=0.9)
    Training(source, CPU).checkpoint().save(path := tmp_path / "source.safetensors")
    keys = {"warm_start": str(path), "env__max_episode_steps": 625}
    assert discount_of(RUNNER, algo="sac", **keys) == (0.9, "warm_start")
    assert discount_of(RUNNER, algo__name="sac", algo__gamma=0.8, **keys)[0] == 0.8
    assert discount_of(RUNNER, algo="ppo", **keys)[0] == 0.992
