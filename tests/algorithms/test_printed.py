"""A user's copy of an algorithm's file is that algorithm."""

import re

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from repertory import algorithms, extend
from repertory.agent.acting import snapshot
from repertory.cli.app import app
from repertory.errors import InputError
from repertory_learner.training import Training
from tests.algorithms.settings import SETTINGS, actions_for
from tests.builders import CPU, fit, plan_for

GAME = "mpe/simple_speaker_listener-v4"
SHORT = {"collect__streams": 2, "collect__block_length": 16}
# Wide enough for the products that only some processors give to oneDNN.
WIDE = {"network__hidden": [128, 128], "algo__batch_size": 256, "algo__updates_per_fetch": 2}
CASES = {name: ("Match", {"actions": actions_for(name)}, keys) for name, keys in SETTINGS.items()}
CASES["sac"] = ("Match", None, SETTINGS["sac"] | WIDE)
CASES |= {"mappo": (GAME, None, SHORT), "maddpg": (GAME, None, SHORT | WIDE)}


def printed(*arguments):
    return CliRunner().invoke(app, ["algorithms", *arguments], catch_exceptions=False).stdout


def copy_of(name, folder):
    (path := folder / f"my_{name}.py").write_text(printed(name))
    return f"{path}:ALGORITHM"


def test_every_algorithm_is_listed_with_its_title():
    lines = [line.split(maxsplit=1) for line in printed().splitlines()]
    assert [name for name, _ in lines] == [*CASES, "ga", "es", "bc", "iql"]
    assert dict(lines)["sac"].startswith("Soft actor-critic")


def test_name_may_have_any_case_and_a_wrong_one_gets_a_guess():
    assert printed("PPO") == printed("ppo")
    with pytest.raises(InputError, match=r"no algorithm td4\. Did you mean td3\?"):
        printed("td4")


@pytest.mark.parametrize("name", algorithms.NAMES)
def test_file_imports_only_public_parts(name):
    source = printed(name)
    assert re.findall(r".*repertory.*", source) == ["import repertory.extend as rx"]
    assert {"Algorithm"} < set(re.findall(r"\brx\.(\w+)", source)) <= set(extend.__all__)


@pytest.mark.parametrize("name", CASES)
def test_copy_trains_to_the_same_weights_in_lockstep(name, tmp_path):
    env, kwargs, keys = CASES[name]
    plans = [
        plan_for(env, kwargs, lockstep=True, **keys | {"algo__name": algo})
        for algo in (name, copy_of(name, tmp_path))
    ]
    assert plans[1].algorithm is not plans[0].algorithm
    built_in, copied = (snapshot(fit(plan, 3).trainer) for plan in plans)
    np.testing.assert_equal(copied, built_in)
    start = snapshot(Training(plans[0], CPU).trainer)
    assert any((built_in[key] != start[key]).any() for key in start if key.endswith("weight"))


@pytest.mark.parametrize("name", ["ga", "es"])
def test_copy_of_an_evolutionary_algorithm_breeds_the_same_policy(name, tmp_path):
    policies = []
    for algo in (name, copy_of(name, tmp_path)):
        training = Training(plan_for("Match", algo__name=algo, algo__population=12), CPU)
        training.learn(torch.arange(12.0), training.clock())
        policies.append(snapshot(training.policy))
    np.testing.assert_equal(*policies)
