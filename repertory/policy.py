"""A trained policy, loaded from a run's checkpoint."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch

from repertory.acting import Acting, restore
from repertory.checkpoint import Checkpoint, checkpoint_path
from repertory.envs.faults import BadValue, check_observation, non_finite
from repertory.envs.infos import checked_mask
from repertory.errors import InputError
from repertory.plan import Plan
from repertory.spaces import MASK


class TrainedPolicy:
    """Takes raw observations and gives actions that the environment accepts, on the CPU."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        plan, self._acting = acting_from(checkpoint)
        self._spaces = plan.spaces
        self.config = plan.config
        self.observation_space = plan.spaces.observation
        self.action_space = plan.spaces.action
        self._carry = self._acting.empty_carry(1)

    def act(self, observation: Any, *, explore: bool = False, action_mask: Any = None) -> Any:
        """The action for one observation: the best known, or with `explore` as in training.

        `action_mask` is the one from `info`, for a run that trained with those.
        """
        spaces = self._spaces
        if action_mask is not None and spaces.mask != MASK:
            raise InputError(f"This run had no {MASK} in `info`, so `act` takes none.")
        try:
            check_observation(spaces.leaves, observation, ())
            batch = {
                leaf.name: np.array([leaf.pick(observation)], leaf.field.dtype)
                for leaf in spaces.leaves
            }
            if spaces.mask == MASK:
                given = np.ones(spaces.mask_size) if action_mask is None else action_mask
                batch[MASK] = checked_mask(given, spaces.mask_size)[None]
        except BadValue as error:
            raise InputError(str(error)) from None
        if bad := non_finite(batch):
            raise InputError(str(bad[0]))
        if explore:
            first_stream = torch.zeros(1, dtype=torch.int64)
            outputs, self._carry = self._acting.explore(batch, self._carry, first_stream)
            actions = outputs["action"]
        else:
            actions, self._carry = self._acting.exploit(batch, self._carry)
        return spaces.for_env(actions)[0]

    def reset(self) -> None:
        """Forgets the episode so far. A policy with an LSTM needs this before each new one."""
        self._carry = self._acting.empty_carry(1)


def load(path: str | os.PathLike[str], *, checkpoint: str | None = None) -> TrainedPolicy:
    """Loads one of a run's checkpoints, by default the best if one has been scored.

    `path` may also be a checkpoint's file. The environment's code is not needed.
    """
    return TrainedPolicy(Checkpoint.load(checkpoint_path(Path(path), checkpoint)))


def acting_from(checkpoint: Checkpoint) -> tuple[Plan, Acting]:
    plan = Plan.from_json(checkpoint.config, checkpoint.spaces)
    policy = plan.policy()
    restore(policy, checkpoint.parts["policy"])
    return plan, Acting(policy, plan.spaces)
