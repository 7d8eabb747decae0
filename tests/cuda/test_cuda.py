"""`make gpu` runs these. They need a CUDA device, and no server or environment."""

import numpy as np
import pytest
import torch

from benchmarks.synthetic import ATARI, CHEETAH, LANDER, Subject
from repertory.accelerate.trees import mapped
from repertory.agent.batches import to_device
from repertory_learner.hardware.transfer import overlapped

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

CUDA = torch.device("cuda")
SHORT = {"collect": {"streams": 4, "block_length": 16}}
FEW = {"updates_per_fetch": 3, "batch_size": 32}
DISTRIBUTIONAL = {"critic_atoms": 11, "critic_head": "normalized"}
CASES = {
    "ppo": ("ppo", CHEETAH, {"passes": 2, "minibatch_size": 32}, None),
    "ppo-cnn": ("ppo", ATARI, {"passes": 1, "learning_rate": 1e-5}, None),
    "a2c": ("a2c", LANDER, {}, None),
    "impala-lstm": ("impala", LANDER, {}, {"lstm": 8}),
    "td3": ("td3", CHEETAH, FEW, None),
    "sac": ("sac", CHEETAH, FEW, None),
    "sac-atoms": ("sac", CHEETAH, FEW | {"weight_norm": True, "policy_delay": 3}, DISTRIBUTIONAL),
    "dqn": ("dqn", LANDER, FEW | {"target_period": 6}, None),
    "dqn-lstm": ("dqn", LANDER, FEW, {"lstm": 8}),
}


def subject(case):
    name, spaces, algo, network = CASES[case]
    return Subject(name, spaces, CUDA, algo | {"schedule": "linear"}, network, **SHORT)


@pytest.mark.parametrize("case", CASES)
def test_graphs_learn_what_eager_updates_do(case):
    graphed, eager = subject(case), subject(case)
    assert graphed.trainer._accelerated_fit.recorder
    eager.trainer._accelerated_fit.recorder = None
    for number in range(8):
        batch, updates = eager.batch(), []
        for one in (graphed, eager):
            torch.manual_seed(number)
            updates.append(one.update(batch, progress=number / 10))
        torch.testing.assert_close(updates[0].metrics, updates[1].metrics, rtol=0.01, atol=0.02)
    assert graphed.trainer._accelerated_fit.recorder._graphs
    states = [one.trainer.state_dict() for one in (graphed, eager)]
    torch.testing.assert_close(*states, rtol=0.01, atol=1e-3)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("switch", ["0", "1"])
def test_update_never_waits_for_the_device(case, switch, monkeypatch):
    monkeypatch.setenv("REPERTORY_CUDA_GRAPHS", switch)
    one = subject(case)
    assert bool(one.trainer._accelerated_fit.recorder) == (switch == "1")
    batch = mapped(one.batch(), torch.Tensor.cuda)
    for _ in range(4):  # Starting a recording waits.
        one.update(batch)
    torch.cuda.set_sync_debug_mode("error")
    try:
        update = one.update(batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert update.metrics["value_loss"].isfinite()


def test_batch_arrives_as_bytes_while_the_device_is_busy():
    pixels = np.random.default_rng(0).integers(256, size=(8, 5, 84, 84), dtype=np.uint8)

    def arrive():
        return overlapped(lambda: to_device(CUDA, {"pixels": pixels}), CUDA)[0]["pixels"]

    arrive()  # The first allocations may wait.
    torch.cuda._sleep(2 * 10**9)
    arrived = arrive()
    assert not torch.cuda.default_stream().query()
    np.testing.assert_array_equal(arrived.cpu().numpy(), pixels.swapaxes(0, 1), strict=True)


def test_update_that_cannot_be_recorded_goes_on_eagerly(caplog):
    """Last, since a failed recording might spoil the process for other tests."""
    one = subject("sac")
    fit = one.trainer.fit

    def reading_a_value(batch):
        batch.reward.sum().item()
        return fit(batch)

    one.trainer.fit = reading_a_value
    for _ in range(3):
        one.update(one.batch())
    assert "could not be recorded" in caplog.text
    assert one.trainer.critic_optimizer.steps.item() == 3 * FEW["updates_per_fetch"]
