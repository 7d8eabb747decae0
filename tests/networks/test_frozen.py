"""A pretrained encoder that takes no gradients."""

import numpy as np
import pytest
import safetensors
from torch import nn

from repertory.agent.acting import snapshot
from repertory.runs.checkpoint import Checkpoint
from repertory_learner.training import Training
from tests.algorithms.settings import SETTINGS, actions_for
from tests.builders import CPU, fit, plan_for

VARIANCE = "torso.own.module.0.1.running_var"


def pretrained(space, is_frozen=True):
    encoder = nn.Sequential(nn.Linear(1, 4), nn.BatchNorm1d(4)).requires_grad_(not is_frozen)
    return nn.Sequential(encoder, nn.Linear(4, 4), nn.BatchNorm1d(4))


def plan_with(algo, **kwargs):
    module = {"id": f"{__file__}:pretrained", "kwargs": kwargs}
    return plan_for(
        "Match", {"actions": actions_for(algo)}, network__module=module, **SETTINGS[algo]
    )


@pytest.mark.parametrize("algo", ["dqn", "sac"])
def test_frozen_statistics_stay_while_the_others_move(algo):
    training = fit(plan_with(algo), 2)
    state = snapshot(training.policy)
    assert (state[VARIANCE] == 1).all()
    assert (state["torso.own.module.2.running_var"] != 1).all()
    assert not training.policy.train().torso.own.module[0][1].training


@pytest.mark.parametrize(("is_frozen", "copies"), [(True, 1), (False, 3)])
def test_frozen_part_is_stored_once_and_loads_under_every_name(is_frozen, copies, tmp_path):
    saved = fit(plan_with("dqn", is_frozen=is_frozen), 2).checkpoint()
    saved.save(tmp_path / "c")
    with safetensors.safe_open(tmp_path / "c", "numpy") as file:
        assert sum(name.endswith("0.1.running_var") for name in file.keys()) == copies  # noqa: SIM118
    np.testing.assert_equal(Checkpoint.load(tmp_path / "c").parts, saved.parts)


def test_checkpoint_whose_target_had_drifted_resumes_with_the_policys_statistics():
    saved = Training(plan := plan_with("dqn"), CPU).checkpoint()
    saved.parts["trainer"][f"target_{VARIANCE}"] = np.full(4, 9, np.float32)
    assert (snapshot(Training(plan, CPU, saved).policy)[VARIANCE] == 1).all()
