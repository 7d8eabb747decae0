"""A trained policy, as users' programs call it."""

from typing import Any

import numpy as np
import torch

from repertory.agent.acting import Acting
from repertory.agent.plan import Plan
from repertory.envs.masks import checked_mask
from repertory.envs.values import check_observation, non_finite
from repertory.errors import BadValue, InputError
from repertory.spaces.agent import MASK, Observations


class TrainedPolicy:
    """Takes raw observations and gives actions that the environment accepts, on the CPU."""

    def __init__(self, plan: Plan, acting: Acting) -> None:
        self._acting = acting
        self._spaces = plan.spaces
        self.config = plan.config
        self.observation_space = plan.spaces.observation
        self.action_space = plan.spaces.env_action
        self._carry = self._acting.empty_carry(1)

    def act(self, observation: Any, *, explore: bool = False, action_mask: Any = None) -> Any:
        """The action for one observation: the best known, or with `explore` as in training.

        `action_mask` is the one from `info` or `action_masks()`, for a run that trained with those.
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
                batch[MASK] = checked_mask(given, spaces)[None]
        except BadValue as error:
            raise InputError(str(error)) from None
        if bad := non_finite(batch):
            raise InputError(str(bad[0]))
        return self._actions(batch, explore)[0][0]

    def reset(self) -> None:
        """Forgets the episode so far. A policy with an LSTM needs this before each new one."""
        self._carry = self._acting.empty_carry(1)

    def _actions(self, shown: Observations, explore: bool) -> list[Any]:
        first_stream = torch.zeros(1, dtype=torch.int64) if explore else None
        actions, self._carry = self._acting.act_as_trained(shown, self._carry, first_stream)
        each = zip(self._spaces.members, self._spaces.each_for_env(actions), strict=True)
        return [own.one_by_one(action) for own, action in each]
