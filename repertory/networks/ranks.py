"""Averages over the learners of a group. With one learner, these change nothing."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch.distributed as dist
from torch import Tensor

from repertory.errors import InputError, PeerLost

_CURES = {
    "Duplicate GPU": "Two learners have the same GPU. Use --device cuda, which gives each its own",
    "/dev/shm": "NCCL cannot use /dev/shm. Make that larger, as with Docker's --shm-size, or set "
    "NCCL_SHM_DISABLE=1",
}
_FROM_GPU = re.compile("nccl|cuda", re.IGNORECASE)
_FROM_PEER = re.compile(
    "ncclRemoteError|remote process exited|connection (closed|reset|refused)|broken pipe",
    re.IGNORECASE,
)


def learners() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def averaged(tensor: Tensor) -> Tensor:
    """The mean over the learners, which must all call this at one point. No gradient passes."""
    count = learners()
    if count == 1:
        return tensor
    share = tensor.detach() / count
    with talking_to_peers():
        dist.all_reduce(share)
    return share


@contextmanager
def talking_to_peers() -> Iterator[None]:
    """A lost peer has the group started again, which cures no fault of the machine's set-up."""
    try:
        yield
    except RuntimeError as error:  # Only its words tell the causes apart.
        text = str(error)
        for sign, cure in _CURES.items():
            if line := re.search(f".*{sign}.*", text):
                raise InputError(f"{cure}. NCCL says: {line[0]}") from None
        if _FROM_GPU.search(text) and not _FROM_PEER.search(text):
            raise
        raise PeerLost(f"Another learner of the group has gone: {error}") from None
