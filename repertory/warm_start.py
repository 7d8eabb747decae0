"""Starts a run from another run's weights."""

import math
from pathlib import Path

import torch
from torch import nn

from repertory.acting import State, restore
from repertory.checkpoint import Checkpoint, checkpoint_path
from repertory.errors import InputError
from repertory.spaces import Spaces
from repertory.teams.ensemble import TeamPolicy
from repertory.teams.guests import learned
from repertory.weights_json import read_parts


class WarmStart:
    """Takes weights and the normalisers. Optimisers, schedules and counters start afresh."""

    def __init__(self, source: str) -> None:
        self._source = source
        try:
            if source.lower().endswith(".json"):
                self._parts = read_parts(Path(source))
                return
            path = checkpoint_path(Path(source), None)
            self._parts = Checkpoint.load(path).parts
            if "trainer" not in self._parts:  # Such a `best` has the rest of its run beside it.
                self._parts = Checkpoint.load(path.with_stem("latest")).parts | self._parts
        except InputError as error:
            raise InputError(f"warm_start: {error}") from None

    def normalizer(self, spaces: Spaces) -> State:
        """Statistics of whole stacks are cut to those of the newest frame."""
        sizes = {field.name: math.prod(field.shape) for field in spaces.stored_fields}
        saved = self._parts.get("normalizer", {})
        return {name: moments[:, -sizes.get(name, 0) :].copy() for name, moments in saved.items()}

    def load_policy(self, policy: nn.Module) -> None:
        """Of a game's policies, only those that learn."""
        saved = self._parts["policy"]
        if isinstance(policy, TeamPolicy):
            policy, saved = policy.own, learned(saved)
        theirs = {name: array.shape for name, array in saved.items()}
        ours = {name: tuple(tensor.shape) for name, tensor in policy.state_dict().items()}
        for name in sorted(theirs | ours):
            if theirs.get(name) != ours.get(name):
                raise InputError(
                    f"warm_start: the policy of {self._source} does not fit: its {name} is "
                    f"{theirs.get(name, 'absent')}, and ours is {ours.get(name, 'absent')}. "
                    "Use that run's spaces, kind of algorithm, and keys under `network` and "
                    "`normalize`."
                )
        restore(policy, saved)

    @torch.no_grad()
    def load_critics(self, trainer: nn.Module) -> None:
        """Every other parameter, if they all fit. A related algorithm's may not."""
        saved, ours = self._parts["trainer"], dict(trainer.named_parameters())
        if all(name in saved and saved[name].shape == ours[name].shape for name in ours):
            for name, parameter in ours.items():
                parameter.copy_(torch.from_numpy(saved[name]))
