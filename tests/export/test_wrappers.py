"""An export says what lay between its policy and the environment, and holds only the policy."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from repertory.agent.acting import snapshot
from repertory.runs.checkpoint import Checkpoint
from repertory_learner.training import Training
from tests.builders import CPU, fit, plan_for, sparse_toy
from tests.cli.test_evaluate import untrained

GENTLE = f"{Path(__file__).with_name('wrapped.py')}:GentlePendulum-v0"
STACK = {"id": "FrameStackObservation", "kwargs": {"stack_size": 2}}


@pytest.mark.usefixtures("onnx_exporter")
def test_both_files_list_the_wrappers_and_say_that_they_lie_outside_them(command):
    untrained("run", GENTLE, wrappers=[STACK])
    command("export", "run", "--onnx=p.onnx", "--weights-json=p.json")
    about = {entry.key: entry.value for entry in onnx.load("p.onnx").metadata_props}
    document = json.loads(Path("p.json").read_text())
    rescaling = {
        "id": "gymnasium.wrappers:RescaleAction",
        "kwargs": {"min_action": [0], "max_action": [1]},
        "from": "registration",
    }
    listed = [rescaling, STACK | {"from": "env.wrappers"}]
    assert json.loads(about["wrappers"]) == document["wrappers"] == listed
    for usage in (about["usage"], document["usage"]):
        assert "RescaleAction, FrameStackObservation, innermost first" in usage
        assert "as it is" not in usage


def exported(command, **env):
    """As JSON, from a checkpoint that someone else has made."""
    config = {"env": env, "algo": {"name": "ppo"}, "network": {}}
    Checkpoint(json.dumps(config), "{}", {}, {"policy": {}}).save(Path("c.safetensors"))
    command("export", "c.safetensors", "--weights-json=w.json")
    return json.loads(Path("w.json").read_text())


def test_export_runs_no_strangers_environment_and_promises_nothing_of_it(command):
    Path("mill.py").write_text("open('ran', 'w').close()")
    usage = exported(command, id=f"{Path.cwd()}/mill.py:Mill-v0")["usage"]
    assert "are not listed" in usage
    assert "as it is" not in usage
    assert not Path("ran").exists()
    assert "as it is" in exported(command, id="Pendulum-v1")["usage"]


def test_wrapper_is_listed_without_its_folder_and_its_secrets(command, monkeypatch):
    monkeypatch.setenv("GEAR_PIN", "hunter2")
    kwargs = {"pin": {"$env": "GEAR_PIN"}, "api_key": "hunter2"}
    gear = {"id": "/home/ann/gear.py:Gear", "kwargs": kwargs}
    (listed,) = exported(command, id="Pendulum-v1", wrappers=[gear])["wrappers"]
    assert (listed["id"], listed["kwargs"]["pin"]) == ("gear.py:Gear", {"$env": "GEAR_PIN"})
    assert "hunter2" not in Path("w.json").read_text()


@pytest.mark.parametrize("keys", [{}, {"network__critic_only": ["truth"]}])
def test_json_has_no_critic_only_keys_and_still_warms_a_run(command, keys):
    small = {"collect__streams": 2, "collect__block_length": 8, "normalize__observations": True}
    plan = plan_for(sparse_toy("Secret"), network__critic_only=["truth"], **small)
    (trained := fit(plan, 1).checkpoint()).save(Path("c.safetensors"))
    command("export", "c.safetensors", "--weights-json=w.json")
    text = Path("w.json").read_text()
    assert "truth" not in text
    assert "critic_only" not in text

    warm = Training(plan_for(sparse_toy("Secret"), warm_start="w.json", **small, **keys), CPU)
    assert warm.plan.config.network.critic_only == ["truth"]
    for name, array in snapshot(warm.policy).items():
        if ".critic_only." not in name:
            np.testing.assert_array_equal(array, trained.parts["policy"][name])
    seen = "observation/seen"
    np.testing.assert_array_equal(warm.normalizer.state[seen], trained.parts["normalizer"][seen])
