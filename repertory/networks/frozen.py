"""The parts of a user's module that take no gradients, such as a pretrained encoder."""

from collections.abc import Iterator
from weakref import WeakSet

from torch import nn

_FROZEN: WeakSet[nn.Module] = WeakSet()


def note_frozen(module: nn.Module) -> None:
    """Call it on a module as the user made it. Later, an actor's whole policy takes none."""
    parameters = list(module.parameters())
    if parameters and not any(parameter.requires_grad for parameter in parameters):
        _FROZEN.add(module.eval())
    else:
        for part in module.children():
            note_frozen(part)


def frozen_parts(network: nn.Module) -> Iterator[nn.Module]:
    """The parts that must stay in eval mode, or BatchNorm's statistics would go on changing."""
    return (part for part in network.modules() if part in _FROZEN)
