"""A compiled update learns what the eager one does, within rounding."""

import logging

import numpy as np
import pytest
import torch

from repertory.accelerate import products
from repertory.accelerate.compiler import cache
from repertory.accelerate.compiler import recorder as compiled
from repertory.agent.acting import snapshot
from repertory.extend.interface import Clock
from repertory_learner.hardware.transfer import to_batch
from repertory_learner.training import Training
from tests.algorithms.settings import SETTINGS, actions_for
from tests.builders import CPU, Rollout, plan_for, windows_in

UPDATES = 6
STEPS = {"algo__updates_per_fetch": 24, "algo__batch_size": 16, "algo__learning_rate": 1e-3}
PASSES = {"algo__passes": 6, "algo__minibatch_size": 16, "algo__learning_rate": 1e-3}
GAME = {
    "agents__policies": "shared",
    "network__hidden": [16],
    "collect__streams": 2,
    "collect__block_length": 32,
}
CASES = {
    **{
        a: ("Match", {"actions": actions_for(a)}, SETTINGS[a] | STEPS)
        for a in ("dqn", "ddpg", "td3", "sac")
    },
    **{a: ("Match", {"actions": "box"}, SETTINGS[a]) for a in ("a2c", "impala")},
    "ppo": ("Forbidden", {}, SETTINGS["ppo"] | PASSES),
    "mappo": ("mpe/simple_spread-v4", {}, GAME | PASSES | {"algo__name": "mappo"}),
    "maddpg": ("mpe/simple_spread-v4", {}, GAME | STEPS | {"algo__name": "maddpg"}),
}


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("REPERTORY_CACHE", str(tmp_path))


@pytest.fixture
def calls(monkeypatch):
    """How often compiled code has run."""
    made, load = [], cache.load

    def counting(library):
        run = load(library)
        return lambda inputs: made.append(library) or run(inputs)

    monkeypatch.setattr(cache, "load", counting)
    return made


def trained(name, kwargs, keys, choices=(False, True)):
    """For each value of `compile`, the updates and the last state, from the same batches."""
    plan = plan_for(name, kwargs, **keys)
    rollout, rng, found = Rollout(plan), np.random.default_rng(0), []
    windows = [windows_in(rollout.segments(), plan.layout) for _ in range(UPDATES)]
    batches = [to_batch(rng.choice(w, plan.layout.spec.fetch_windows), plan, CPU) for w in windows]
    for choice in choices:
        training, updates = Training(plan_for(name, kwargs, **keys, compile=choice), CPU), []
        for number, batch in enumerate(batches):
            clock = Clock(number / UPDATES, training.counters.updates, 100 * number)
            updates.append(vars(training.learn(batch, clock)))
        found.append((updates, snapshot(training.trainer)))
    return found


@pytest.mark.slow
@pytest.mark.parametrize("algo", CASES)
def test_compiled_and_eager_updates_agree(algo, calls, monkeypatch):
    if algo == "ddpg" and torch.backends.mkldnn.is_available():  # Its products go to oneDNN.
        monkeypatch.setattr(products, "is_large", lambda *_: True)
    eager, fast = trained(*CASES[algo])
    torch.testing.assert_close(fast, eager, rtol=2e-3, atol=2e-4)
    assert len(calls) >= (UPDATES - 2) * 0.8 * eager[0][-1]["gradient_steps"]


@pytest.mark.slow
def test_they_agree_in_bfloat16(calls, monkeypatch):
    monkeypatch.setattr(products, "_LEAST_MULTIPLICATIONS", 0)
    name, kwargs, keys = CASES["dqn"]
    keys = keys | {"network__hidden": [256, 256], "algo__learning_rate": 1e-5}
    eager, fast = trained(name, kwargs, keys | {"precision": "bfloat16"})
    torch.testing.assert_close(fast, eager, rtol=2e-2, atol=2e-3)
    assert calls


@pytest.mark.slow
def test_second_run_needs_no_compiler_and_repeats_the_first_bit_for_bit(calls, monkeypatch):
    (first,) = trained(*CASES["dqn"], [True])
    monkeypatch.setenv("CXX", "absent")
    before, (second,) = len(calls), trained(*CASES["dqn"], [True])
    torch.testing.assert_close(second, first, rtol=0, atol=0)
    assert len(calls) == 2 * before > 0


@pytest.mark.parametrize(
    ("compiler", "cause"),
    [
        ("absent", "there is no C++ compiler absent"),
        pytest.param("false", "compiling failed", marks=pytest.mark.slow),
    ],
)
def test_without_a_working_compiler_it_stays_eager_and_says_so_once(
    compiler, cause, monkeypatch, caplog
):
    monkeypatch.setenv("CXX", compiler)
    eager, tried = trained(*CASES["td3"])
    torch.testing.assert_close(tried, eager, rtol=0, atol=0)
    (warning,) = (r.getMessage() for r in caplog.records if r.levelno == logging.WARNING)
    assert cause in warning


@pytest.mark.parametrize(("keys", "is_tried"), [({}, True), ({"lockstep": True}, False)])
def test_it_is_automatic_once_a_run_has_lasted_but_not_in_lockstep(
    keys, is_tried, monkeypatch, caplog
):
    monkeypatch.setenv("CXX", "absent")
    monkeypatch.delenv("REPERTORY_COMPILE")
    name, kwargs, usual = CASES["a2c"]
    trained(name, kwargs, usual | keys, ["auto"])
    assert not caplog.text
    monkeypatch.setattr(compiled, "_PATIENCE_SECONDS", 0)
    trained(name, kwargs, usual | keys, ["auto"])
    assert ("not compiled" in caplog.text) == is_tried
