"""A compiled update learns what the eager one does, within rounding."""

import logging

import numpy as np
import pytest
import torch

from repertory.accelerate import products
from repertory.accelerate.compiler import recorder
from repertory.accelerate.compiler.program import Program
from repertory.agent.acting import snapshot
from repertory.extend.interface import Clock
from repertory_learner.hardware.transfer import to_batch
from repertory_learner.training import Training
from tests.algorithms.settings import SETTINGS, actions_for
from tests.builders import CPU, Rollout, plan_for, windows_in
from tests.programs import program

pytestmark = pytest.mark.xdist_group("compiled")  # Each worker has its own `shared_cache`.

UPDATES = 5
EAGER_UPDATES = 2
"""The first warms up, and the second is traced. The third is rehearsed, and then runs eagerly."""
RATE = {"algo__learning_rate": 1e-3, "precision": "float32"}
STEPS = RATE | {"algo__updates_per_fetch": 8, "algo__batch_size": 16}
PASSES = RATE | {"algo__passes": 2, "algo__minibatch_size": 32}
GAME = {
    "agents__policies": "shared",
    "network__hidden": [16],
    "collect__streams": 2,
    "collect__block_length": 16,
}
CASES = {
    **{
        a: ("Match", {"actions": actions_for(a)}, SETTINGS[a] | STEPS)
        for a in ("dqn", "ddpg", "td3", "sac")
    },
    **{a: ("Match", {"actions": "box"}, SETTINGS[a] | RATE) for a in ("a2c", "impala")},
    "ppo": ("Forbidden", {}, SETTINGS["ppo"] | PASSES),
    "refreshing": ("Forbidden", {}, SETTINGS["ppo"] | PASSES | {"algo__refresh_advantages": True}),
    "mappo": ("mpe/simple_spread-v4", {}, GAME | PASSES | {"algo__name": "mappo"}),
    "maddpg": ("mpe/simple_spread-v4", {}, GAME | STEPS | {"algo__name": "maddpg"}),
}


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("REPERTORY_CACHE", str(tmp_path))


@pytest.fixture
def runs(monkeypatch):
    """An entry for each update that has run compiled."""
    program("g++")
    made, run = [], Program.run
    monkeypatch.setattr(Program, "run", lambda self: made.append(self) or run(self))
    return made


@pytest.fixture
def shared_cache(tmp_path_factory, monkeypatch):
    """The part that all updates share is then compiled once."""
    monkeypatch.setenv("REPERTORY_CACHE", str(tmp_path_factory.getbasetemp() / "libraries"))


class Case:
    """Trains on the same batches with any value of `compile`."""

    def __init__(self, algo, **more):
        self._name, self._kwargs, keys = CASES[algo]
        self._keys = keys | more
        plan = plan_for(self._name, self._kwargs, **self._keys)
        rollout, rng, size = Rollout(plan), np.random.default_rng(0), plan.layout.spec.fetch_windows
        windows = [windows_in(rollout.segments(), plan.layout) for _ in range(UPDATES)]
        self._batches = [to_batch(rng.choice(each, size), plan, CPU) for each in windows]

    def trained(self, choice, before_update=lambda number, trainer: None):
        """Each update's report, and how far the updates after the traced one moved the state."""
        training = Training(plan_for(self._name, self._kwargs, **self._keys, compile=choice), CPU)
        updates, states = [], []
        for number, batch in enumerate(self._batches):
            before_update(number, training.trainer)
            clock = Clock(number / UPDATES, training.counters.updates, 100 * number)
            updates.append(vars(training.learn(batch, clock)))
            states.append(snapshot(training.trainer))
        start, end = states[EAGER_UPDATES - 1], states[-1]
        return updates, {name: np.subtract(end[name], start[name], dtype=float) for name in end}


def assert_agree(found, expected, share):
    """Weights move little, so it is their changes that must agree within this share."""
    (updates, changes), (eager_updates, eager_changes) = found, expected
    torch.testing.assert_close(updates, eager_updates, rtol=share, atol=share / 10)
    assert any(change.any() for name, change in eager_changes.items() if name.endswith("weight"))
    for name, change in eager_changes.items():
        assert np.linalg.norm(changes[name] - change) <= share * np.linalg.norm(change), name


@pytest.mark.slow
@pytest.mark.parametrize("algo", CASES)
def test_compiled_update_agrees_with_the_eager_one(algo, runs, shared_cache):
    case = Case(algo)
    assert_agree(case.trained(True), case.trained(False), share=2e-3)
    assert len(runs) == UPDATES - EAGER_UPDATES


@pytest.mark.slow
def test_they_agree_in_bfloat16_and_onednn_and_a_second_run_needs_no_compiler(
    runs, shared_cache, monkeypatch
):
    """The layer of 256 by 256 is rounded, and that of 256 by 128 is traced as oneDNN's."""
    monkeypatch.setattr(products, "_LEAST_MULTIPLICATIONS", 0)
    monkeypatch.setattr(products, "is_onednn_faster", torch.backends.mkldnn.is_available)
    keys = {"network__hidden": [256, 256, 128], "algo__learning_rate": 1e-5}
    case = Case("dqn", precision="bfloat16", **keys)
    first = case.trained(True)
    assert_agree(first, case.trained(False), share=0.1)

    monkeypatch.setenv("CXX", "absent")
    torch.testing.assert_close(case.trained(True), first, rtol=0, atol=0)
    assert len(runs) == 2 * (UPDATES - EAGER_UPDATES)


@pytest.mark.slow
def test_by_default_updates_go_on_while_it_compiles_and_then_run_compiled(runs, monkeypatch):
    monkeypatch.delenv("REPERTORY_COMPILE", raising=False)
    monkeypatch.setattr(recorder, "_PATIENCE_SECONDS", -1)

    def before_update(number, trainer):
        if number > EAGER_UPDATES:  # The last update has started the compiler on one of two files.
            assert not runs
            assert recorder._COMPILER._process.wait() == 0

    case = Case("a2c")
    found = case.trained("auto", before_update)
    assert_agree(found, case.trained(False), share=2e-3)
    assert len(runs) == 1


@pytest.mark.parametrize(
    ("compiler", "cause"),
    [
        ("absent", "there is no C++ compiler absent"),
        ("false", "compiling failed"),
    ],
)
def test_without_a_working_compiler_it_stays_eager_and_says_so_once(
    compiler, cause, monkeypatch, caplog
):
    monkeypatch.setenv("CXX", compiler)
    case = Case("td3")
    torch.testing.assert_close(case.trained(True), case.trained(False), rtol=0, atol=0)
    (warning,) = (r.getMessage() for r in caplog.records if r.levelno == logging.WARNING)
    assert cause in warning


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["gave other results", "ZeroDivisionError"])
def test_program_that_goes_wrong_leaves_no_trace_in_the_run(
    fault, runs, shared_cache, monkeypatch, caplog
):
    def faulty(program):
        torch.rand(1)
        for tensor in program.state:
            tensor.fill_(1)
        if fault == "ZeroDivisionError":
            raise ZeroDivisionError
        return []

    monkeypatch.setattr(Program, "run", faulty)
    case = Case("td3")
    torch.testing.assert_close(case.trained(True), case.trained(False), rtol=0, atol=0)
    (warning,) = (r.getMessage() for r in caplog.records if r.levelno == logging.WARNING)
    assert fault in warning


@pytest.mark.parametrize(("keys", "is_tried"), [({}, True), ({"lockstep": True}, False)])
def test_it_is_automatic_once_a_run_has_lasted_but_not_in_lockstep(
    keys, is_tried, monkeypatch, caplog
):
    monkeypatch.setenv("CXX", "absent")
    monkeypatch.delenv("REPERTORY_COMPILE", raising=False)
    case = Case("a2c", **keys)
    case.trained("auto")
    assert not caplog.text
    monkeypatch.setattr(recorder, "_PATIENCE_SECONDS", 0)
    case.trained("auto")
    assert ("not compiled" in caplog.text) == is_tried
