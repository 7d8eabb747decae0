"""The network between the observations and an algorithm's heads."""

from collections.abc import Mapping
from typing import Any, Self

import torch
from gymnasium.spaces import Box, MultiBinary
from torch import Tensor, nn

from repertory.config.schema import NetworkConfig, Reference
from repertory.errors import InputError
from repertory.networks.cnn import CNN, fitting_images
from repertory.networks.features import Features
from repertory.networks.frozen import frozen_parts, note_frozen
from repertory.networks.gru import GRU
from repertory.networks.lstm import LSTM
from repertory.networks.sets import SetEncoder
from repertory.networks.transformer import Transformer
from repertory.spaces.agent import Spaces
from repertory.spaces.leaves import Items
from repertory.system.user_code import check_arguments, find_callable, users_code

_MEMORIES: dict[str, type[LSTM | GRU | Transformer]] = {
    "lstm": LSTM,
    "gru": GRU,
    "transformer": Transformer,
}


def state_size(config: NetworkConfig) -> int:
    return sum(kind.STATES * (getattr(config, key) or 0) for key, kind in _MEMORIES.items())


class Torso(nn.Module):
    """The user's module, or else an encoder for each image and list; then a recurrent network.

    With none of these it has no parameters, and only joins the observation's leaves.
    """

    def __init__(self, spaces: Spaces, features: Features, config: NetworkConfig) -> None:
        super().__init__()
        self.own = OwnModule(config.module, spaces, features) if config.module else None
        found = fitting_images(spaces, config.cnn) if config.cnn else {}
        cnns = {name: CNN(image, config) for name, image in found.items()}
        sets = {
            leaf.name: SetEncoder(leaf.space.limit, features.sizes[leaf.name], config.item_size)
            for leaf in spaces.leaves
            if isinstance(leaf.space, Items) and not self.own
        }
        self.cnns, self.sets = nn.ModuleList(cnns.values()), nn.ModuleList(sets.values())
        self._encoders: dict[str, nn.Module] = {**cnns, **sets}
        sizes = features.sizes | dict.fromkeys(found, config.cnn_size)
        sizes |= {name: encoder.size for name, encoder in sets.items()}
        size = self.own.size if self.own else sum(sizes.values())
        self._memory, self.size = config.memory, size
        if key := config.memory:  # Its key is its name in a checkpoint too.
            setattr(self, key, _MEMORIES[key](size, getattr(config, key)))
            self.size += getattr(config, key)
        self.only_joins = not (self.own or self._encoders or self._memory)
        self.state_size = state_size(config)

    def embed(self, leaves: Mapping[str, Tensor]) -> Tensor:
        """What `Features` gives, as one vector for each row."""
        if self.own:
            return self.own.forward(leaves)
        encoders = self._encoders
        parts = [encoders[name](x) if name in encoders else x for name, x in leaves.items()]
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)

    def recall(
        self, embedded: Tensor, is_first: Tensor, state: Tensor, repeats: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Adds the memory's outputs to [T * B, ...] embedded rows, and gives its next state."""
        assert self._memory is not None
        rows = embedded.view(*is_first.shape, -1)
        outputs, state = getattr(self, self._memory).forward(rows, is_first, state, repeats)
        # The heads see the present directly, so the memory need only learn what to add to it.
        return torch.cat([embedded, outputs.flatten(0, 1)], dim=1), state


class OwnModule(nn.Module):
    """Calls the user's module with a batch in the structure and shapes of the observation space."""

    def __init__(self, reference: Reference, spaces: Spaces, features: Features) -> None:
        super().__init__()
        self._spaces = spaces
        self._shapes = {
            leaf.name: (leaf.space.limit, -1) if isinstance(leaf.space, Items) else leaf.field.shape
            for leaf in spaces.leaves
            if isinstance(leaf.space, Box | MultiBinary)
        }
        make = find_callable(reference.id)
        check_arguments(make, reference.kwargs, "network.module.kwargs", given=1)
        with users_code(f"Trying {reference.id}"):
            self.module = make(spaces.observation, **reference.arguments)
            if not isinstance(self.module, nn.Module):
                raise InputError(f"network.module: {reference.id} must make a torch.nn.Module.")
            note_frozen(self.module)
            modes = {part: part.training for part in self.modules()}
            zeros = {name: torch.zeros(2, size) for name, size in features.sizes.items()}
            with torch.no_grad():
                trial: Any = self.eval()(zeros)
            for part, mode in modes.items():
                part.training = mode
        if not (isinstance(trial, Tensor) and trial.ndim == 2 and len(trial) == 2):
            found = list(trial.shape) if isinstance(trial, Tensor) else type(trial).__name__
            raise InputError(
                f"network.module: {reference.id} must return one tensor of [batch, features], but "
                f"for a batch of 2 it returns {found}. Leave the heads to the algorithm."
            )
        self.size: int = trial.shape[1]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for part in frozen_parts(self):
            part.eval()
        return self

    def forward(self, leaves: Mapping[str, Tensor]) -> Tensor:
        # Copies, because a module may work in place, and a batch is used more than once.
        # `len` would fix the size of the batch in an exported graph.
        shaped = {
            name: x.clone().view(x.shape[0], *self._shapes.get(name, (-1,)))
            for name, x in leaves.items()
        }
        output: Tensor = self.module(self._spaces.nested(shaped))
        return output
