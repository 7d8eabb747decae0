"""A policy that takes an outside environment over from its controller starts as a clone of it."""

import numpy as np
import pytest
import torch

from repertory.client import Simulator
from repertory.errors import InputError
from repertory.experience.rows import is_step
from repertory.transforms.handover import Handover
from repertory.v1.experience_pb2 import Report
from repertory_learner.modes.assembly import BatchAssembly
from repertory_learner.training import Training
from tests.actor.outside.batchers import benched, outside_plan
from tests.builders import CPU, acting_of, windows_in
from tests.waiting import until

SEEN = {"type": "Box", "shape": 1}
BOX = {"type": "Box", "shape": 1, "low": -1, "high": 1}
CHOICE = {"type": "Discrete", "n": 4}


def proportional(observation):
    return 0.7 * observation


def switch(observation):
    return 3 if observation[0] > 0 else 1


def warmed_up(loop, algorithm, action, controller):
    """Gives a run that has had 128 steps of episodes with one, and the windows of those."""
    plan = outside_plan(
        {"observation": SEEN, "action": action},
        algo__name=algorithm,
        controller=f"{__file__}:{controller.__name__}",
        cloning_steps=300,
        network__hidden=[32],
        collect__block_length=32,
        compile=False,
        **({} if algorithm in ("ppo", "impala") else {"algo__updates_per_fetch": 2}),
    )
    with benched(loop, plan) as bench, Simulator(bench.address) as simulator:
        for seen in np.float32(np.random.default_rng(0).uniform(-1, 1, (128, 1))):
            assert simulator.start(seen) == pytest.approx(controller(seen))
            simulator.step(seen, 1, terminated=True)
        until(lambda: len(bench.blocks) >= 7)
    return bench, windows_in(bench.segments(), plan.layout)


def update(training, windows):
    fetched = np.arange(max(training.plan.layout.spec.fetch_windows, len(windows))) % len(windows)
    training.learn(BatchAssembly(training).batch(windows[fetched]), training.clock())


@pytest.mark.parametrize(
    ("algorithm", "action", "controller"),
    [
        ("ppo", BOX, proportional),
        ("impala", CHOICE, switch),
        ("td3", BOX, proportional),
        ("dqn", CHOICE, switch),
    ],
)
def test_first_weights_act_as_the_controller_did(service_loop, algorithm, action, controller):
    bench, windows = warmed_up(service_loop, algorithm, action, controller)
    training = bench.training
    training.count([block.report for block in bench.blocks], epoch=1)
    assert training.counters.episodes > 100
    assert training.counters.mean_return is None  # That was not the policy's.

    update(training, windows)
    acting, seen = acting_of(training), np.float32([[0.8]] * 400)
    streams = torch.zeros(400).long()
    found = acting.explore({"observation": seen}, acting.empty_carry(400), streams)[0]["action"]
    if action is CHOICE:
        assert np.mean(found == 3) > 0.9
    else:  # Uniformly random actions have a mean of 0, and a deviation of 0.58.
        assert found.mean() == pytest.approx(0.56, abs=0.15)
        assert 0 < found.std() < 0.25


def test_controllers_late_episodes_leave_the_policys_score_alone():
    controller = f"{__file__}:proportional"
    plan = outside_plan({"observation": SEEN, "action": BOX}, controller=controller)
    training = Training(plan, CPU)
    reports = [
        Report(version=version, steps=1, episodes={"returns": [earned], "lengths": [1]})
        for version, earned in [(2, 5.0), (0, 9.0)]
    ]
    training.count(reports, epoch=1)
    assert training.counters.mean_return == 5


def test_policy_that_cannot_imitate_is_refused(monkeypatch):
    spaces, controller = {"observation": SEEN, "action": CHOICE}, f"{__file__}:switch"
    plan = outside_plan(spaces, algo__name="dqn", controller=controller)
    handover = Handover(plan.config, plan.spaces)
    handover.check(plan, is_new=True)
    monkeypatch.delattr(type(plan.policy()), "appraise")
    with pytest.raises(InputError, match="cannot imitate the controller"):
        handover.check(plan, is_new=True)


def test_controllers_late_steps_move_no_policy_gradient(service_loop):
    bench, windows = warmed_up(service_loop, "ppo", BOX, proportional)
    training = bench.training
    update(training, windows)
    before = training.weights.tensor_digests()
    windows = windows.copy()
    windows["reward"] = np.where(is_step(windows["flags"]), windows["action"][..., 0], 0)
    update(training, windows)
    assert training.weights.tensor_digests() == before
