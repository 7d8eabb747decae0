"""Averages over the learners of a group. With one learner, these change nothing."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch.distributed as dist
from torch import Tensor

from repertory.errors import PeerLost


def learners() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def averaged(tensor: Tensor) -> Tensor:
    """Every learner must call it at the same point. No gradient passes."""
    if (count := learners()) == 1:
        return tensor
    share = tensor.detach() / count
    with talking_to_peers():
        dist.all_reduce(share)
    return share


@contextmanager
def talking_to_peers() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # Gloo has no error class of its own.
        raise PeerLost(f"Another learner of the group has gone: {error}") from None
