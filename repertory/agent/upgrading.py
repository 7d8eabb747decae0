"""Fills in the state that trainers have gained since a checkpoint was written."""

from collections.abc import Mapping

from torch import nn

from repertory.agent.acting import State
from repertory.experience.rows import Array

_ADDED = ("brake", "atoms.reach", "atoms.steps")
"""How their names end. Each starts at a value that changes no output."""


def completed(saved: Mapping[str, Array], trainer: nn.Module) -> State:
    """The saved state of a trainer, with this one's values for what older checkpoints lack."""
    added = {
        name: tensor.cpu().numpy().copy()
        for name, tensor in trainer.state_dict().items()
        if name.endswith(_ADDED)
    }
    return {**added, **saved}
