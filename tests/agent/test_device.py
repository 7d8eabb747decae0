"""`collect.device`, as far as a machine without a GPU can show. tests/cuda has the rest."""

import numpy as np
import pytest
import torch

import repertory
from repertory.agent.acting import Acting
from repertory.errors import InputError
from repertory.export.files import onnx_files
from repertory_learner.training import Training
from tests.algorithms.settings import SETTINGS, actions_for
from tests.builders import CPU, copies_for, evaluate, game, plan_for

ABSENT = "cuda:99"


def shown_to(plan):
    copies = copies_for(plan, 4)
    copies.reset(range(4))
    return copies.observations


def remembering(algo):
    """Its carry has an LSTM's state, and for some algorithms a scratch as well."""
    noise = {"algo__random_first_steps": 2} if algo in ("ddpg", "td3", "sac") else {}
    keys = {"network__lstm": 4, **noise, **SETTINGS[algo]}
    return plan_for("Match", {"actions": actions_for(algo)}, **keys)


@pytest.mark.parametrize("algo", SETTINGS)
def test_copying_to_a_device_and_back_changes_nothing(algo):
    """To torch, cpu:0 is not cpu, so it is given copies as a GPU is."""
    plan, results = remembering(algo), []
    policy, shown = plan.policy(), shown_to(plan)
    for device in (CPU, torch.device("cpu:0")):
        torch.manual_seed(0)
        acting = Acting(policy, plan.spaces, device=device)
        carry = first = acting.empty_carry(4)
        for _ in range(3):
            outputs, carry = acting.explore(shown, carry, torch.arange(4))
        assert carry.any(axis=0).all()
        assert not first.any()
        results.append((outputs, carry, acting.exploit(shown, carry)))
    np.testing.assert_equal(*results)


@pytest.fixture
def fetched(monkeypatch):
    """Actors get the meta device, whose tensors cannot be mixed with the CPU's, nor be read."""
    devices = set()

    def to_host(tensor):
        devices.add(tensor.device.type)
        return torch.zeros_like(tensor, device=CPU).numpy()

    monkeypatch.setattr("repertory.agent.acting._to_host", to_host)
    for package in ("agent", "multi_agent"):
        monkeypatch.setattr(
            f"repertory.{package}.plan.actor_device", lambda _: torch.device("meta")
        )
    return devices


@pytest.mark.parametrize("case", [*SETTINGS, "mask", "maddpg"])
def test_forward_pass_keeps_to_the_device(case, fetched):
    if case == "maddpg":
        plan = plan_for(game("Signal"), algo=case)
    else:
        plan = plan_for("Forbidden") if case == "mask" else remembering(case)
    policy = plan.policy()
    if case in ("ddpg", "td3", "sac"):  # They read this flag's value.
        del policy.warming_up
        policy.warming_up = False
    acting, shown = plan.acting(policy, on_device=True), shown_to(plan)
    outputs, carry = acting.explore(shown, acting.empty_carry(4), torch.arange(4))
    action, carry = acting.exploit(shown, carry)
    assert fetched == {"meta"}
    assert outputs["action"].shape == action.shape == (4, *plan.spaces.action_field.shape)
    assert isinstance(carry, np.ndarray)


@pytest.mark.parametrize("name", ["Match", game("Twins")])
def test_actor_without_the_device_is_told_the_cure(name):
    plan = plan_for(name, collect__device=ABSENT)
    with pytest.raises(InputError, match=r"collect\.device is cuda:99, but .* set .* to cpu"):
        plan.acting(on_device=True)


@pytest.mark.usefixtures("onnx_exporter")
def test_run_with_cuda_actors_is_checked_loaded_scored_and_exported_on_the_cpu(tmp_path):
    scores = []
    for device in ("cpu", ABSENT):
        saved = Training(plan_for("CartPole-v1", collect__device=device), CPU).checkpoint()
        saved.save(path := tmp_path / "c.safetensors")
        scores.append(evaluate(path, 3, 0))
    assert scores[0] == scores[1]
    policy = repertory.load(path)
    assert policy.config.collect.device == ABSENT
    assert policy.act(np.zeros(4, np.float32)) in (0, 1)
    assert list(onnx_files(saved, tmp_path / "p.onnx")) == [tmp_path / "p.onnx"]


@pytest.mark.parametrize(
    ("device", "keys", "message"),
    [
        ("gpu", {}, "collect.device must be cpu, cuda or cuda:N, but is 'gpu'"),
        ("cuda:01", {}, "must be cpu, cuda or cuda:N"),
        ("CUDA", {"lockstep": True}, "collect.device must be cpu in lockstep"),
        ("cuda", {"algo": "es"}, "collect.device must be cpu, since es plays its candidates there"),
    ],
)
def test_device_that_cannot_apply_is_refused(device, keys, message):
    with pytest.raises(InputError, match=message):
        plan_for("Match", collect__device=device, **keys)
