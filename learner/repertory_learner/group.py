"""Messages within a group of learners, which torchrun's variables describe."""

import datetime
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.distributed as dist

from repertory.accelerate.cuda_graphs import release_graphs
from repertory.errors import InputError
from repertory.networks.ranks import talking_to_peers

# The others wait in silence while the first evaluates, and their parent notices any death.
_PATIENCE = datetime.timedelta(days=30)


@dataclass(frozen=True)
class Message:
    values: dict[str, Any]
    payload: bytes = b""

    def packed(self) -> torch.Tensor:
        content = json.dumps(self.values).encode() + b"\n" + self.payload
        return torch.frombuffer(bytearray(content), dtype=torch.uint8)


@dataclass(frozen=True)
class LearnerGroup:
    rank: int = 0
    local_rank: int = 0
    size: int = 1

    @classmethod
    def from_environment(cls) -> "LearnerGroup":
        if "TORCHELASTIC_RUN_ID" not in os.environ:
            return cls()
        return cls(*(int(os.environ[name]) for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE")))

    def join(self, device: torch.device) -> None:
        if self.size > 1:
            if device.type == "cuda":
                torch.cuda.set_device(device.index or 0)
            backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
            dist.init_process_group(backend, timeout=_PATIENCE)
            self._require_alike(device)

    def leave(self) -> None:
        if self.size > 1:
            release_graphs()  # NCCL waits while a graph has its operations (pytorch#115388).
            dist.destroy_process_group()

    @talking_to_peers()
    def _require_alike(self, device: torch.device) -> None:
        """Learners on a CPU and on a GPU would wait for each other for ever."""
        on_gpus = torch.tensor([int(device.type == "cuda")])
        dist.all_reduce(on_gpus)
        if 0 < int(on_gpus) < self.size:
            raise InputError(
                f"Only {int(on_gpus)} of the {self.size} learners have a GPU that torch can use. "
                "Choose those that work with CUDA_VISIBLE_DEVICES, or use --device cpu."
            )

    def shards(self, count: int) -> range:
        """Those that this learner takes its share of each batch from."""
        return range(self.rank, count, self.size)

    @talking_to_peers()
    def tell(self, message: Message) -> None:
        """From the first to all others, which `listen`."""
        packed = message.packed()
        dist.broadcast(torch.tensor([len(packed)]), 0)
        dist.broadcast(packed, 0)

    @talking_to_peers()
    def listen(self) -> Message:
        return _received(lambda tensor: dist.broadcast(tensor, 0))

    @talking_to_peers()
    def answer(self, message: Message) -> None:
        """To the first, which `collect`s."""
        packed = message.packed()
        dist.send(torch.tensor([len(packed)]), 0)
        dist.send(packed, 0)

    @talking_to_peers()
    def collect(self) -> list[Message]:
        return [_received(partial(dist.recv, src=rank)) for rank in range(1, self.size)]


def _received(fill: Callable[[torch.Tensor], object]) -> Message:
    """Its size comes first."""
    size = torch.tensor([0])
    fill(size)
    packed = torch.empty(int(size), dtype=torch.uint8)
    fill(packed)
    head, _, payload = packed.numpy().tobytes().partition(b"\n")
    return Message(json.loads(head), payload)
