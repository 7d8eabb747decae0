"""What environments do that were written for other libraries, or with torch inside."""

import sys

import gymnasium
import pytest

from repertory.config.schema import EnvConfig
from repertory.config.upgrade import upgrade
from repertory.envs.make.factory import EnvFactory
from repertory.envs.make.find import find_env
from repertory.errors import InputError
from repertory.spaces.agent import MASK, Stack
from tests.algorithms.settings import SETTINGS
from tests.builders import Rollout, draft_for, fit, plan_for, score_of, shaped_toy

STACK = {"id": "FrameStackObservation", "kwargs": {"stack_size": 2}}
PPO = SETTINGS["ppo"] | {"algo__gamma": 0.5}


@pytest.mark.parametrize(
    ("name", "kwargs", "keys"),
    [
        ("Locked", {}, SETTINGS["dqn"]),
        ("Locked", {}, PPO | {"env__wrappers": [STACK]}),
        ("many", {"name": "Open", "mode": "SameStep"}, PPO),
        ("many", {"name": "Open", "mode": "Disabled"}, PPO),
        ("Duo", {"name": "Locked"}, PPO),
    ],
)
def test_action_masks_method_rules_out_every_illegal_action(name, kwargs, keys):
    rollout = Rollout(plan := plan_for(shaped_toy(name), kwargs, **keys))
    rollout.blocks()
    assert rollout.faults() == []
    assert plan.spaces.members[0].mask == MASK
    assert plan.spaces.stack == (Stack(2, False) if "env__wrappers" in keys else None)


@pytest.mark.parametrize(
    ("name", "kwargs", "wrappers"),
    [
        ("Judged", {}, []),
        ("Judged", {}, ["RecordEpisodeStatistics"]),
        ("Duo", {"name": "Judged"}, []),
    ],
)
def test_tensors_with_gradients_are_learned_from(name, kwargs, wrappers):
    plan = plan_for(shaped_toy(name), kwargs, env__wrappers=wrappers, **PPO)
    assert score_of(fit(plan, 6)) == 4


def test_each_copy_is_made_with_a_seed_of_its_own_and_another_when_rebuilt():
    def seeds(env):
        factory = EnvFactory(env, first_seed=70)
        return [factory.make(index, 1).unwrapped.made_with for index in (0, 1, 1)]

    first, second, rebuilt = seeds(plan_for(shaped_toy("Seeded")).config.env)
    assert (first, second) == (70, 71)
    assert rebuilt > 2**30
    assert seeds(plan_for(shaped_toy("Seeded"), {"seed": 5}).config.env) == [5] * 3
    stored_without_the_key = upgrade(draft_for(shaped_toy("Seeded")).values)
    assert seeds(EnvConfig(**stored_without_the_key["env"])) == [0] * 3


@pytest.fixture
def package(tmp_path, monkeypatch):
    """One that registers its ids only when a function is called."""
    register = "gymnasium.register('Late/Toy-v1', 'tests.toys:Toy')"
    (tmp_path / "late.py").write_text(f"import gymnasium\ndef register_envs(): {register}\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    gymnasium.registry.pop("Late/Toy-v1", None)
    sys.modules.pop("late", None)


def test_id_is_found_through_the_package_that_the_message_asks_for(package):
    with pytest.raises(InputError, match=r"registered\. Name the package.*my_package:Late/Toy-v1"):
        find_env("Late/Toy-v1")
    assert find_env("late:Late/Toy-v1").entry_point == "tests.toys:Toy"


def test_id_is_found_through_an_installed_packages_entry_point(package):
    (about := package / "late-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: late\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[gymnasium.envs]\nLate = late:register_envs\n")
    assert find_env("Late/Toy-v1").entry_point == "tests.toys:Toy"
