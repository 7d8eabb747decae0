"""A learner's whole path on an imitated GPU. The other tests here need a real one."""

import numpy as np
import pytest
import torch

from repertory.accelerate import products
from repertory.accelerate.packing import download, upload
from repertory.agent.modes import Evolution
from repertory.config.schema import NetworkConfig
from repertory.networks.mlp import MLP
from tests.cuda.imitation import CPU, GPU, imitated_gpu
from tests.cuda.whole_path import CASES, WAIT_OFTEN, Learning, collected, plan_of


def recorded(device, plan, experience):
    """The first update is eager, and the second is recorded."""
    learning = Learning(plan, device, experience)
    learning.update()
    first = learning.training.checkpoint()
    learning.update()
    learning.training.roll_back(first)
    return learning


def outcome(learning):
    saved = learning.training.checkpoint()
    resumed = learning.resumed(saved, learning.training.device)
    return [learning.sent, learning.metrics, saved.tensors, resumed.training.weights.digests]


@pytest.mark.parametrize("case", CASES)
def test_gpu_learns_what_the_cpu_does_and_is_waited_for_once(case, tmp_path):
    plan = plan_of(case, tmp_path, precision="float32")
    experience = collected(plan)
    with imitated_gpu() as gpu:
        learning = recorded(GPU, plan, experience)
        gpu.events.clear()
        learning.update()
        *uploads, last_copy, last = gpu.events
        found = outcome(learning)
    on_cpu = recorded(CPU, plan, experience)
    on_cpu.update()
    np.testing.assert_equal(found, outcome(on_cpu))

    assert (last_copy, last) == ("download", "wait")
    if not isinstance(plan.mode, Evolution):
        assert {graph.replays for graph in gpu.graphs} == {2}
    if case not in WAIT_OFTEN:
        assert set(uploads) == {"upload"}
        # Each policy's batch and normaliser, and a game's own columns.
        assert len(uploads) <= 2 * len(plan.lone_plans) + (plan.lone_plans[0] is not plan)


def test_tensors_of_any_type_and_shape_make_one_trip_each_way():
    arrays = [
        np.array([True, False, True]),
        np.arange(6.0).reshape(2, 3).T,
        np.zeros((2, 0), np.float32),
        np.array(7, np.int16),
        np.arange(300, dtype=np.int64)[::-1],
    ]
    with imitated_gpu() as gpu:
        tensors = upload(arrays, GPU)
        assert {tensor.device for tensor in tensors} == {GPU}
        back = download([*tensors, tensors[1].T, tensors[4][5::400], torch.ones(2)])
    assert gpu.events == ["upload", "download", "wait"]
    expected = [*arrays, arrays[1].T, arrays[4][5::400], np.ones(2, np.float32)]
    for tensor, array in zip(back, expected, strict=True):
        np.testing.assert_array_equal(tensor.numpy(), array, strict=True)


def test_writing_to_one_uploaded_tensor_leaves_the_gradient_through_another():
    with imitated_gpu():
        used, written = upload([np.float32([2]), np.float32([3])], GPU)
        weight = torch.ones(1, device=GPU, requires_grad=True)
        loss = (weight * used).sum()
        written.add_(1)
        assert torch.autograd.grad(loss, weight)[0].item() == 2


def test_sizes_that_choose_a_cpus_products_do_not_decide_on_a_gpu():
    critics, x = MLP(4, 1, NetworkConfig(hidden=[256, 256]), members=2), torch.randn(256, 4)
    plain = critics(x)
    with products.accelerated(onednn=False, bfloat16=True):
        assert not torch.equal(critics(x), plain)
        with imitated_gpu():
            assert torch.equal(critics.to(GPU)(x.to(GPU)).cpu(), plain)


@pytest.mark.parametrize(
    ("work", "complaint"),
    [
        (lambda x: x + torch.arange(2), "two devices"),
        (lambda x: torch.zeros(()).add_(x.sum()), "two devices"),
        (lambda x: x.numpy(), "NumPy cannot"),
    ],
)
def test_imitation_refuses_a_tensor_that_was_left_behind(work, complaint):
    with imitated_gpu(), pytest.raises(AssertionError, match=complaint):
        work(torch.ones(2, device=GPU))
