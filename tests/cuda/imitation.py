"""A GPU for machines that have none. Its tensors are the CPU's, but say that they are on `cuda:0`.

Code takes its CUDA branches and gets real numbers, and is held to CUDA's rules:

- An operation that mixes devices fails, and so does NumPy's access to a tensor on the GPU.
- Whatever would wait for the GPU is noted, and so is each copy between the two.
- A copy to the host that does not wait arrives only with the next wait.
- Recording a graph changes nothing, may not involve the host, and freezes Python's values.

It knows nothing of kernels, of races between streams, or of NCCL.
"""

import re
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from unittest import mock

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.overrides import TorchFunctionMode
from torch.utils import _device
from torch.utils._pytree import tree_leaves

from tests.accelerate.cpu_recorder import Tape

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)

_READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero", "equal"}
_IN_PLACE = re.compile(r".*[^_]_|__i(add|sub|mul|truediv|and|or)__")
_INDEXING = {"__getitem__", "__setitem__"}
_TAKE_ANY_DEVICE = {"_has_compatible_shallow_copy_type", "_parse_to", "__set__", "view_as"}


def _tensors(*values):
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += _tensors(*value)
    return found


def _place(tensor):
    """Kept with the memory, so that views and `tensor.data = other` agree with it."""
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "place", "host")


def _put(value, place):
    for tensor in _tensors(value):
        tensor.untyped_storage().place = place
    return value


class Graph(Tape):
    """As in CUDA, the operations take effect only when they are replayed."""

    def __init__(self):
        super().__init__()
        self.replays = 0
        self._overwritten = {}

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        declared = operation._schema.arguments
        given = dict(zip((each.name for each in declared), arguments, strict=False))
        given |= keywords or {}
        for each in declared:
            if each.alias_info and each.alias_info.is_write:
                for tensor in tree_leaves(given.get(each.name, [])):
                    storage = tensor.untyped_storage()
                    if storage not in self._overwritten:
                        self._overwritten[storage] = storage.clone()
        return super().__torch_dispatch__(operation, types, arguments, keywords)

    def undo(self):
        with torch._C.DisableTorchFunction():
            for storage, before in self._overwritten.items():
                storage.copy_(before)

    def replay(self):
        self.replays += 1
        with torch._C.DisableTorchFunction():
            self.play()

    def reset(self):
        self.replay = None


class ImitatedGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.events = []
        """`wait`, `upload` and `download`, in their order."""
        self.graphs = []
        self._arrivals = []
        self._is_recording = False

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        name, keywords = getattr(function, "__name__", ""), dict(keywords or {})
        if name == "__get__":
            name = function.__self__.__name__ if hasattr(function.__self__, "__name__") else name
        if own := getattr(self, f"_tensor_{name}", None):
            return own(*arguments, **keywords)
        if name in _TAKE_ANY_DEVICE or function is torch.device:
            return function(*arguments, **keywords)

        tensors = _tensors(*arguments, *keywords.values())
        is_on_gpu = any(_place(tensor) == "gpu" for tensor in tensors)
        if is_on_gpu:
            self._check(name, arguments, tensors)
        device = keywords.get("device")
        if device is None and function in _device._device_constructors():
            device = _device.CURRENT_DEVICE
        if device is not None:
            is_on_gpu, keywords["device"] = torch.device(device).type == "cuda", CPU
        if is_on_gpu and name in ("tensor", "as_tensor", "new_tensor"):
            self._copied("upload", waits=True)
        place = "pinned" if keywords.pop("pin_memory", False) else "gpu" if is_on_gpu else None
        result = function(*arguments, **keywords)
        if place:
            assert not (place == "pinned" and is_on_gpu), "only the host's memory can be pinned"
            _put(result, place)
        else:
            assert not (self._is_recording and _tensors(result)), f"a graph omits the CPU's {name}"
        return result

    def _check(self, name, arguments, tensors):
        assert name not in ("numpy", "__array__"), "NumPy cannot read a tensor on the GPU"
        if name in _READS or (name in _INDEXING and self._reads_index(arguments[1])):
            self.wait()
        is_written = _IN_PLACE.fullmatch(name)
        for tensor in tensors:
            if _place(tensor) == "gpu":
                continue
            if name in _INDEXING and _place(arguments[0]) == "gpu":
                self._copied("upload", waits=True)
            else:  # A scalar that is only read may be on the CPU.
                is_scalar = not tensor.ndim and not (is_written and tensor is tensors[0])
                is_scalar &= name not in ("stack", "cat")
                assert is_scalar, f"{name} got tensors of two devices"
                assert not self._is_recording, f"a graph would freeze the CPU's scalar in {name}"

    @staticmethod
    def _reads_index(index):
        return any(each.dtype == torch.bool or not each.ndim for each in _tensors(index))

    def wait(self, *_):
        assert not self._is_recording, "a graph cannot wait for the GPU"
        self.events.append("wait")
        with torch._C.DisableTorchFunction():
            while self._arrivals:
                target, values = self._arrivals.pop(0)
                target.copy_(values)

    def _copied(self, direction, waits):
        assert not self._is_recording, f"a graph cannot hold this {direction}"
        self.events.append(direction)
        if waits:
            self.wait()

    def _tensor_device(self, tensor, *index):
        if not isinstance(tensor, Tensor):
            return torch.device(tensor, *index)
        return GPU if _place(tensor) == "gpu" else CPU

    def _tensor_is_cuda(self, tensor):
        return _place(tensor) == "gpu"

    def _tensor_is_cpu(self, tensor):
        return _place(tensor) != "gpu"

    def _tensor_cpu(self, tensor):
        return self._tensor_to(tensor, CPU)

    def _tensor_cuda(self, tensor):
        return self._tensor_to(tensor, GPU)

    def _tensor_to(self, tensor, *arguments, copy=False, **keywords):
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*arguments, **keywords)
        was_on_gpu = _place(tensor) == "gpu"
        if others := _tensors(*arguments):
            device = self._tensor_device(others[0])
        is_on_gpu = was_on_gpu if device is None else device.type == "cuda"
        is_moved = is_on_gpu != was_on_gpu
        if is_moved:
            is_queued = non_blocking and _place(tensor) == "pinned"
            self._copied("upload" if is_on_gpu else "download", waits=not is_queued)
        layout = layout or torch.preserve_format
        result = tensor.to(dtype or tensor.dtype, copy=copy or is_moved, memory_format=layout)
        return _put(result, "gpu") if is_on_gpu else result

    def _tensor_copy_(self, target, source, non_blocking=False):
        places = (_place(source), _place(target))
        if places.count("gpu") == 1:
            is_queued = non_blocking and "pinned" in places
            self._copied("upload" if places[1] == "gpu" else "download", waits=not is_queued)
            if is_queued and places[0] == "gpu":
                self._arrivals.append((target, source.clone()))
                return target.fill_(255)
        return target.copy_(source)

    @contextmanager
    def recording(self, graph, *_):
        self.wait()
        self.graphs.append(graph)
        random_state, self._is_recording = torch.get_rng_state(), True
        try:
            with graph:
                yield
        finally:
            self._is_recording = False
            graph.undo()
            torch.set_rng_state(random_state)


def _record_stream(tensor, stream):
    assert _place(tensor) == "gpu", "only a tensor on the GPU has a stream"


@contextmanager
def imitated_gpu():
    """It holds for the calling thread."""
    gpu, group = ImitatedGpu(), Optimizer._group_tensors_by_device_and_dtype
    stream = SimpleNamespace(synchronize=gpu.wait, wait_stream=lambda other: None)
    copying = SimpleNamespace(synchronize=lambda: None)  # Only a thread that reads waits for it.

    def grouped(lists, *arguments, **keywords):
        groups = group(lists, *arguments, **keywords).items()
        return {(its[0][0][0].device, dtype): its for (_, dtype), its in groups}

    stand_ins = {
        "CUDAGraph": Graph,
        "Stream": lambda device: stream,
        "current_device": lambda: 0,
        "current_stream": lambda device: stream,
        "default_generators": [mock.Mock()],
        "default_stream": lambda device: stream,
        "device": nullcontext,
        "get_device_capability": lambda device: (9, 0),
        "graph": gpu.recording,
        "graph_pool_handle": lambda: None,
        "set_device": lambda index: None,
        "stream": nullcontext,
        "synchronize": gpu.wait,
    }
    with (
        mock.patch.multiple(torch.cuda, **stand_ins),
        mock.patch.object(Tensor, "record_stream", _record_stream),
        mock.patch.object(Optimizer, "_group_tensors_by_device_and_dtype", staticmethod(grouped)),
        mock.patch("repertory_learner.hardware.transfer._copying_stream", return_value=copying),
        mock.patch("repertory.accelerate.cuda_graphs._recorders", set()),
        gpu,
    ):
        yield gpu
