"""Target networks."""

import copy
from typing import TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from repertory.networks.frozen import frozen_parts

Network = TypeVar("Network", bound=nn.Module)

# Walking a small network for its parameters takes longer than moving them.
_PARAMETERS: WeakKeyDictionary[nn.Module, list[Tensor]] = WeakKeyDictionary()


def target_network(network: Network) -> Network:
    """A copy of a network that takes no gradients, and shares the parts that are frozen."""
    shared = {id(part): part for part in frozen_parts(network)}
    return copy.deepcopy(network, shared).requires_grad_(False).eval()


@torch.no_grad()
def polyak_update(target: nn.Module, online: nn.Module, tau: float) -> None:
    """Moves every parameter of the target: target = (1 - tau) * target + tau * online."""
    for network in (target, online):
        if network not in _PARAMETERS:
            _PARAMETERS[network] = list(network.parameters())
    torch._foreach_lerp_(_PARAMETERS[target], _PARAMETERS[online], tau)
