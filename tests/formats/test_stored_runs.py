"""What earlier releases stored must open whole."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from repertory.runs.checkpoint import FORMAT, Checkpoint
from tests.end_to_end.commands import repertory, summary
from tests.formats.write import QUEUE, SMALL, SWEEP

SETS = sorted(path.parent for path in Path(__file__).parent.glob("*/returns.json"))
RUNS = {
    f"{stored.name}/{name}": returns
    for stored in SETS
    for name, returns in json.loads((stored / "returns.json").read_text()).items()
}


FEW_FINAL_EPISODES = ["--set", "evaluation.final_episodes=2"]


def copied(name, tmp_path):
    """With its whole set, in which the code that it names lies."""
    stored = name.partition("/")[0]
    shutil.copytree(Path(__file__).parent / stored, tmp_path / stored)
    return tmp_path / name


def test_there_is_a_set_of_the_present_formats():
    assert f"format-{FORMAT}" in [path.name for path in SETS]


@pytest.mark.parametrize("name", [name for name in RUNS if "/sweep/" not in name])
def test_stored_run_scores_the_same_and_resumes_with_its_buffer(name, tmp_path, command):
    out = copied(name, tmp_path)
    flags = ["evaluate", out, "--json", "--episodes", 2]
    if name.endswith("frozen"):
        assert "encoder.py:Frozen. If you trust" in command(*flags, status=2).err
        flags.append("--trust-code")
    assert json.loads(command(*flags).out)["returns"] == pytest.approx(RUNS[name], rel=1e-3)

    before, has_buffer = summary(out), any(out.glob("redis/*/*"))
    total = before["env_steps"] + (100 if has_buffer else 300)
    repertory("resume", out, "--steps", total, *FEW_FINAL_EPISODES)
    assert summary(out)["updates"] > before["updates"]
    opening = r"Epoch 2 starts at step (\d+) on \S+, with (\d+) rows"
    steps, rows = map(int, re.search(opening, (out / "logs/learner.log").read_text()).groups())
    assert steps == before["env_steps"]
    assert rows >= steps if has_buffer else rows == 0


def test_stored_sweep_scores_the_same_and_goes_on(tmp_path, command):
    out = copied("format-2/sweep", tmp_path)
    groups = json.loads(command("compare", out, "--json", "--episodes=2", "--checkpoint=best").out)
    for group in groups:
        name = str(Path(group["paths"][0]).relative_to(tmp_path))
        assert group["mean_return"] == pytest.approx(np.mean(RUNS[name]), rel=1e-3)
    sets = [f"--set={key}={json.dumps(value)}" for key, value in (SMALL | QUEUE).items()]
    repertory("sweep", *SWEEP, *sets, "--set=steps=400", "--out", out)
    assert [summary(Path(group["paths"][0]))["env_steps"] >= 400 for group in groups] == [True] * 2


def test_stored_json_weights_start_a_run(tmp_path):
    stored = SETS[0]
    keys = ["network.hidden=[8]", f"warm_start={stored / 'weights.json'}"]
    sets = [word for key in keys for word in ("--set", key)]
    flags = ["--env", "CartPole-v1", "--algo", "ga", "--steps", 1, "--out", tmp_path / "run"]
    repertory("train", *flags, *sets)
    started = Checkpoint.load(tmp_path / "run/checkpoints/initial.safetensors").parts["policy"]
    weights = json.loads((stored / "weights.json").read_text())["weights"]
    assert started.keys() == weights.keys()
    assert all(np.allclose(started[name], weights[name]) for name in weights)
