"""What the code does around CUDA's and NCCL's calls, with stand-ins for those. See tests/cuda."""

import gc
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from weakref import WeakSet

import pytest
import torch
import torch.distributed as dist

from repertory.accelerate import cuda_graphs
from repertory.accelerate.cuda_graphs import CudaRecorder
from repertory.agent.acting import actor_device
from repertory.deploy.local.launcher import _question
from repertory.errors import InputError, PeerLost
from repertory.networks import ranks
from repertory.networks.optimizer import Adam
from repertory_learner import metrics
from repertory_learner.group import LearnerGroup
from repertory_learner.hardware.device import choose_device
from repertory_learner.startup.folder import answer_launcher
from repertory_learner.training import Training
from tests.builders import CPU, a_batch, draft_for, plan_for

GPU = torch.device("cuda")
NCCL = "NCCL error in: NCCLUtils.cpp:93, NCCL version 2.28.9\n{}\nLast error:\n{}"


class Cuda:
    """As in torch, a capture that has been spoilt cannot be ended, and stays in force."""

    def __init__(self):
        self.events, self.stream, self.random_state = [], "main", "free"

    @contextmanager
    def graph(self, graph, pool, stream, mode):
        self.stream, self.random_state = stream, "capturing"
        try:
            yield
        except RuntimeError:
            raise RuntimeError("operation failed due to a previous error during capture")  # noqa: B904
        self.stream, self.random_state = "main", "free"

    def new_graph(self):
        return SimpleNamespace(
            replay=lambda: self.events.append("replay"), reset=lambda: self.events.append("reset")
        )


@pytest.fixture
def cuda(monkeypatch):
    fake = Cuda()
    generator = SimpleNamespace(
        clone_state=lambda: fake.random_state,
        graphsafe_set_state=lambda state: setattr(fake, "random_state", state),
    )
    parts = {
        "CUDAGraph": fake.new_graph,
        "Stream": lambda _: "side",
        "current_device": lambda: 0,
        "current_stream": lambda _: fake.stream,
        "default_generators": [generator],
        "device": nullcontext,
        "graph": fake.graph,
        "graph_pool_handle": lambda: (0, 1),
        "set_stream": lambda stream: setattr(fake, "stream", stream),
        "synchronize": lambda _: None,
    }
    for name, part in parts.items():
        monkeypatch.setattr(torch.cuda, name, part)
    monkeypatch.setattr(cuda_graphs, "_recorders", WeakSet(), raising=False)
    return fake


@pytest.fixture
def one_gpu(monkeypatch):
    """Returns a function that gives it an error for every kernel."""
    ones, errors = torch.ones, []

    def on_gpu(*shape, device=CPU, **keys):
        if errors and device == GPU:
            raise RuntimeError(errors[0])
        return ones(*shape, **keys)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", on_gpu)
    return errors.append


def test_gradients_buffer_keeps_its_address_with_several_learners(monkeypatch):
    monkeypatch.setattr(ranks, "learners", lambda: 2)
    monkeypatch.setattr(dist, "all_reduce", lambda share: share.add_(torch.tensor([1.5, 2.0])))
    weight = torch.nn.Parameter(torch.zeros(2))
    adam = Adam([weight], None)
    buffer = adam._gradient
    adam.minimize(weight @ torch.tensor([3.0, 4.0]), 0.1)
    assert adam._gradient is buffer
    assert adam.gradient_norm == 5
    adam.step(torch.tensor([9.0, 12.0]), 0.1)
    assert adam._gradient is buffer
    assert adam.gradient_norm == 10


def test_graphs_are_reset_before_the_group_is_destroyed(cuda, monkeypatch):
    monkeypatch.setattr(dist, "destroy_process_group", lambda: cuda.events.append("destroy"))
    replays = [CudaRecorder(GPU).record(lambda: None) for _ in range(2)]
    replays[0]()
    LearnerGroup(size=2).leave()
    assert cuda.events == ["replay", "reset", "reset", "destroy"]


def test_garbage_is_collected_before_a_recording_and_not_during_it(cuda):
    class Cycle:
        def __del__(self):
            cuda.events.append(f"freed on {cuda.stream}")

    def leave_garbage():
        cycle = Cycle()
        cycle.itself = cycle

    def work():
        leave_garbage()
        return [[] for _ in range(10 * gc.get_threshold()[0])]

    recorder = CudaRecorder(GPU)
    leave_garbage()
    recorder.record(work)
    assert gc.isenabled()
    gc.collect()
    assert cuda.events == ["freed on main"] * 2


def test_failed_recording_names_its_cause_and_updates_go_on_eagerly(cuda, caplog):
    def work():
        if cuda.stream == "side":
            raise RuntimeError("operation not permitted when stream is capturing")
        return cuda.stream, cuda.random_state

    earlier = CudaRecorder(GPU).record(lambda: cuda.random_state)
    recorder = CudaRecorder(GPU)
    assert recorder.record(work)() == ("main", "free")
    assert recorder.record(work)() == ("main", "free")
    assert earlier() == "free"
    assert "replay" not in cuda.events
    (warning,) = caplog.messages
    assert "(operation not permitted when stream is capturing)" in warning


def test_gpu_without_kernels_is_passed_over_or_refused(one_gpu, caplog):
    assert choose_device("auto") == GPU
    one_gpu("CUDA error: no kernel image is available for execution on the device\nSearch for")
    assert choose_device("auto") == CPU
    assert "no kernel image is available" in caplog.text
    with pytest.raises(InputError, match=r"no kernel image.* use --device cpu"):
        choose_device("cuda")
    with pytest.raises(InputError, match=r"no kernel image.* set collect\.device to cpu"):
        actor_device("cuda")


def test_lockstep_takes_the_cpu_unless_a_gpu_is_named(one_gpu):
    draft = draft_for("Match", lockstep=True, collect__streams=2)
    for asked, chosen in (("auto", "cpu"), ("cuda", "cuda")):
        question = _question(draft, asked, resumed=None, room=None, spare_copy=False)
        assert answer_launcher(question)["device"] == chosen


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        (NCCL.format("ncclInvalidUsage", "Duplicate GPU detected"), InputError, "the same GPU"),
        (NCCL.format("ncclSystemError", "No segment /dev/shm/nccl-a"), InputError, "--shm-size"),
        (NCCL.format("ncclUnhandledCudaError", "out of memory"), RuntimeError, "out of memory"),
        (NCCL.format("ncclRemoteError", "socketProgress"), PeerLost, "has gone"),
        ("[gloo/transport/tcp/pair.cc:547] Connection closed by peer", PeerLost, "has gone"),
    ],
)
def test_only_a_lost_peer_is_reported_as_one(text, kind, words):
    with pytest.raises(kind, match=words), ranks.talking_to_peers():
        raise dist.DistBackendError(text)


def test_updates_time_is_the_devices_and_its_float32_is_exact(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    plan = plan_for("Match", precision="float32", collect__streams=2, collect__block_length=8)
    training, batch, now = Training(plan, CPU), a_batch(plan), [0.0]
    assert not torch.backends.cudnn.allow_tf32

    monkeypatch.setattr(metrics, "time", SimpleNamespace(monotonic=lambda: now[-1]))
    monkeypatch.setattr("repertory_learner.training.download", lambda x: now.append(7.0) or x)
    before = metrics.UPDATE_TIME._value.get()
    training.learn(batch, training.clock())
    assert metrics.UPDATE_TIME._value.get() - before == pytest.approx(7)
