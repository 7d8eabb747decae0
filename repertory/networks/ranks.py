"""Averages over the learners of a group. With one learner, these change nothing."""

import torch.distributed as dist
from torch import Tensor


def learners() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def averaged(tensor: Tensor) -> Tensor:
    """Every learner must call it at the same point. No gradient passes."""
    if (count := learners()) == 1:
        return tensor
    share = tensor.detach() / count
    dist.all_reduce(share)
    return share
