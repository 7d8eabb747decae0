"""What earlier releases stored must open whole."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from repertory.runs.checkpoint import FORMAT, Checkpoint
from tests.end_to_end.commands import repertory, summary
from tests.formats.write import RUNS

SETS = sorted(path.parent for path in Path(__file__).parent.glob("*/returns.json"))
each_set = pytest.mark.parametrize("stored", SETS, ids=lambda path: path.name)


def test_there_is_a_set_of_the_present_formats():
    assert f"format-{FORMAT}" in [path.name for path in SETS]


@each_set
@pytest.mark.parametrize("name", RUNS)
def test_stored_run_scores_the_same_and_resumes_with_its_buffer(stored, name, tmp_path):
    out = Path(shutil.copytree(stored / name, tmp_path / name))
    scored = json.loads(repertory("evaluate", out, "--json", "--episodes", 2).stdout)
    expected = json.loads((stored / "returns.json").read_text())[name]
    assert scored["returns"] == pytest.approx(expected, rel=1e-3)

    before = summary(out)
    repertory("resume", out, "--steps", before["env_steps"] + 300)
    assert summary(out)["updates"] > before["updates"]
    opening = r"Epoch 2 starts at step (\d+) on \S+, with (\d+) rows"
    steps, rows = map(int, re.search(opening, (out / "logs/learner.log").read_text()).groups())
    assert steps == before["env_steps"]
    assert rows >= steps if name in ("buffer", "game") else rows == 0


@each_set
def test_stored_json_weights_start_a_run(stored, tmp_path):
    keys = ["network.hidden=[8]", f"warm_start={stored / 'weights.json'}"]
    sets = [word for key in keys for word in ("--set", key)]
    flags = ["--env", "CartPole-v1", "--algo", "ga", "--steps", 1, "--out", tmp_path / "run"]
    repertory("train", *flags, *sets)
    started = Checkpoint.load(tmp_path / "run/checkpoints/initial.safetensors").parts["policy"]
    weights = json.loads((stored / "weights.json").read_text())["weights"]
    assert started.keys() == weights.keys()
    assert all(np.allclose(started[name], weights[name]) for name in weights)
