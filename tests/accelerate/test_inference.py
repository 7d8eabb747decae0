"""A policy that is traced and run in NumPy explores as it does in torch."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from repertory.accelerate import inference
from repertory.accelerate.compiler.program import Program
from repertory.accelerate.compiler.recorder import CompilingRecorder
from repertory.agent.acting import Acting, snapshot
from repertory.transport.weights import Weights
from tests.algorithms.settings import SETTINGS, actions_for
from tests.builders import TOYS, copies_for, plan_for
from tests.programs import program

SHAPED = TOYS.with_name("shaped_toys.py")
CASES = {
    **{a: ("Match", {"actions": actions_for(a)}, SETTINGS[a]) for a in SETTINGS},
    "continuous": ("Match", {"actions": "box"}, SETTINGS["ppo"]),
    "masks": ("Forbidden", {}, SETTINGS["dqn"]),
    "lstm": ("Match", {"actions": "discrete"}, SETTINGS["ppo"] | {"network__lstm": 4}),
    "drift": (
        "Match",
        {"actions": "box"},
        SETTINGS["ddpg"] | {"algo__noise": "ornstein-uhlenbeck", "algo__random_first_steps": 3},
    ),
    **{name: (f"{SHAPED}:{name}", {}, SETTINGS["ppo"]) for name in ("Dispatch", "Catalogue")},
}


@pytest.mark.parametrize("case", CASES)
def test_it_gives_torchs_outputs_for_new_inputs_sizes_and_weights(case, monkeypatch):
    name, kwargs, keys = CASES[case]
    plan, runs, run = plan_for(name, kwargs, **keys), [], inference._TracedStep.run
    monkeypatch.setattr(inference._TracedStep, "run", lambda *a: runs.append(1) or run(*a))
    pair = [plan.acting(), Acting(plan.policy(), plan.spaces)]
    copies, carry = copies_for(plan, 4), pair[0].empty_carry(4)
    for step in range(8):
        torch.manual_seed(step)
        weights, size, results = snapshot(plan.policy()), 4 - step % 2, []
        if step > 3:  # The warm-up ends.
            weights |= {k: np.zeros_like(v) for k, v in weights.items() if not v.ndim}
        copies.reset(range(4 * step, 4 * step + 4))
        observations = {key: array[:size] for key, array in copies.observations.items()}
        for acting in pair:
            torch.manual_seed(step)
            acting.load(Weights.of(weights))
            results.append(acting.explore(observations, carry[:size], torch.arange(size)))
        torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)
        carry[:size] = results[0][1]
    assert len(runs) == 8


@pytest.mark.slow
def test_a_cnn_is_compiled_and_gives_torchs_outputs_for_new_pixels_and_weights(
    tmp_path, monkeypatch
):
    program("g++")
    monkeypatch.setenv("REPERTORY_CACHE", str(tmp_path.parent / "libraries"))
    monkeypatch.delenv("REPERTORY_COMPILE", raising=False)
    monkeypatch.setattr(inference, "CompilingRecorder", lambda **_: CompilingRecorder(at_once=True))
    runs, run = [], Program.run
    monkeypatch.setattr(Program, "run", lambda self: runs.append(1) or run(self))
    plan = plan_for("ALE/Pong-v5", algo__name="ppo", network__cnn_size=16)
    pair, rng = [plan.acting(), Acting(plan.policy(), plan.spaces)], np.random.default_rng(0)
    for step in range(4):
        weights, results = Weights.of(snapshot(plan.policy())), []
        pixels = {"observation": rng.integers(256, size=(3, 4, 84, 84), dtype=np.uint8)}
        for acting in pair:
            torch.manual_seed(step)
            acting.load(weights)
            results.append(acting.explore(pixels, acting.empty_carry(3), torch.arange(3)))
        torch.testing.assert_close(*results, rtol=1e-5, atol=1e-6)
    assert len(runs) == 3


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["gave other results", "too little memory"])
def test_compiled_step_that_is_wrong_or_too_large_is_left_to_torch(
    fault, tmp_path, monkeypatch, caplog
):
    program("g++")
    monkeypatch.setenv("REPERTORY_CACHE", str(tmp_path.parent / "libraries"))
    monkeypatch.setattr(inference, "CompilingRecorder", lambda **_: CompilingRecorder(at_once=True))
    monkeypatch.setattr(Program, "run", lambda _: [torch.zeros(3)])
    if fault == "too little memory":
        monkeypatch.setattr("repertory.accelerate.compiler.rehearsal.free_memory", lambda: 1)
    doubled = inference.CompiledInference(lambda tensors: {"y": tensors["x"] * 2})
    for _ in range(3):
        assert doubled({"x": np.ones(3, np.float32)}, 3)["y"].tolist() == [2, 2, 2]
    assert fault in caplog.text


def test_outputs_outlast_the_next_step():
    double = inference.TracedInference(lambda tensors: {"y": tensors["x"] * 2})
    outputs = [double({"x": np.full(1, x, np.float32)}, 1)["y"] for x in (1, 2)]
    assert np.concatenate(outputs).tolist() == [2, 4]


def test_code_that_branches_on_its_inputs_is_left_to_torch():
    branching = inference.TracedInference(lambda t: {"y": -t["x"] if t["x"].sum() < 0 else t["x"]})
    assert branching({"x": np.ones(1, np.float32)}, 1) is None


@pytest.mark.slow
def test_tracing_does_not_import_torchs_compiler():
    script = (
        "import sys, numpy; from repertory.accelerate.inference import TracedInference\n"
        "doubled = TracedInference(lambda x: {'y': 2 * x['x']})({'x': numpy.ones(2)}, 2)\n"
        "print(doubled['y'], 'torch._dynamo' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[2. 2.] False\n"
