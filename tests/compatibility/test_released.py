"""What users stored with, and wrote for, the release at commit d8b8209."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from repertory.agent.acting import snapshot
from repertory.config.draft import Draft
from repertory.planning.preflight import prepare
from repertory.planning.resolve import stored_plan
from repertory.runs.checkpoint import Checkpoint
from repertory_learner.training import Training
from tests.builders import CPU
from tests.compatibility.write import RUNS, actions_of

HERE = Path(__file__).parent
STORED = HERE / "d8b8209"


@pytest.mark.parametrize("algo", RUNS)
def test_checkpoint_acts_as_it_did_and_restores_its_whole_trainer(algo):
    path = STORED / f"{algo}.safetensors"
    expected = json.loads((STORED / "actions.json").read_text())[algo]
    assert actions_of(path) == pytest.approx(expected, abs=1e-4)
    saved = Checkpoint.load(path)
    training = Training(stored_plan(saved.config, saved.spaces), CPU, saved)
    assert training.counters.updates > 0
    state = snapshot(training.trainer)
    added = {name: 1 for name in state if name.endswith("learning_rate_scale")}
    assert len(added) == {"ppo": 1, "mappo": 2}.get(algo, 0)
    np.testing.assert_equal(state, saved.parts["trainer"] | added)


@pytest.mark.parametrize("algo", ["ppo", "a2c", "dqn", "sac"])
def test_checkpoint_warm_starts_a_run_on_the_current_defaults(algo):
    path = STORED / f"{algo}.safetensors"
    keys = {"env": RUNS[algo][0], "algo": algo, "warm_start": str(path)}
    warm, saved = Training(prepare(Draft(keys)).plan, CPU), Checkpoint.load(path)
    for name, parameter in warm.trainer.named_parameters():
        if not name.startswith("imagination."):  # The stored SAC has no such model.
            np.testing.assert_equal(parameter.detach().numpy(), saved.parts["trainer"][name])
    np.testing.assert_equal(snapshot(warm.policy), saved.parts["policy"])


@pytest.mark.slow
def test_program_resumes_a_run_with_its_buffer_and_trains_its_own_algorithm(tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    before = json.loads((run / "summary.json").read_text())
    command = [sys.executable, HERE / "program.py", run]
    seen = json.loads(subprocess.check_output(command, cwd=tmp_path, text=True))
    assert (seen["reasons"], seen["action"]) == (["stopped", "steps"], 1)
    assert "td3 needs continuous actions" in seen["refusal"]
    opening = r"Epoch 2 starts at step (\d+) on \S+, with (\d+) rows"
    steps, rows = map(int, re.search(opening, (run / "logs/learner.log").read_text()).groups())
    assert before["env_steps"] == steps <= min(rows, seen["rows"])
