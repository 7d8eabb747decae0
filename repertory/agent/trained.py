"""A trained policy, as users' programs call it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium.vector.utils import batch_space, iterate

from repertory.accelerate.one_thread import one_thread
from repertory.agent.acting import Acting, State
from repertory.agent.appraisal import Appraiser, Decisions
from repertory.agent.plan import Plan
from repertory.agent.steering import Steering, controller_of
from repertory.envs.outputs.guard import Guard
from repertory.envs.outputs.masks import checked_mask
from repertory.envs.outputs.values import check_observation, non_finite
from repertory.errors import BadValue, InputError
from repertory.experience.rows import FIRST, Array
from repertory.spaces.agent import MASK, Observations

PASS_THE_MASK = f"Pass {MASK}, with every flag true where the environment gives none."

_FEW_WEIGHTS = 500_000
"""Up to so many, one observation is little work. More threads would spin, or wait for a core."""


class TrainedPolicy:
    """Takes raw observations and gives actions that the environment accepts, on the CPU.

    With `controller.residual`, it runs the controller too, and gives the sum.
    """

    def __init__(
        self, plan: Plan, acting: Acting, saved: dict[str, State], reward_scale: float = 1.0
    ) -> None:
        self._acting, self._plan, self._saved = acting, plan, saved
        self._reward_scale = reward_scale  # What the critic's rewards were divided by.
        self._spaces = plan.spaces.of_env
        self.config = plan.config
        """The config that it was trained with."""
        self.observation_space = self._spaces.observation
        """The Gymnasium space of what `act` takes. In a game, a Dict by agent."""
        self.action_space = plan.spaces.env_action
        """The Gymnasium space of what `act` returns. In a game, a Dict by agent."""
        self._carry, self._carries = acting.empty_carry(1), acting.empty_carry(0)
        self._controller = controller_of(plan) if plan.config.residual else None
        self._steerings: dict[str, Steering] = {}
        """That of `act`, and that of `act_batch`."""
        is_small = sum(tensor.size for tensor in saved["policy"].values()) <= _FEW_WEIGHTS
        self._threads_for_one: Callable[[], AbstractContextManager[None]] = (
            one_thread if is_small else nullcontext
        )

    def act(self, observation: Any, *, explore: bool = False, action_mask: Any = None) -> Any:
        """The action for one observation: the best known, or with `explore` as in training.

        `action_mask` is the one from `info` or `action_masks()`, for a run that trained with those.
        """
        return self._actions(self._checked(observation, action_mask), explore)[0][0]

    def act_batch(
        self,
        observations: Any,
        *,
        explore: bool = False,
        action_mask: Any = None,
        first: Any = None,
    ) -> Decisions:
        """Like `act`, for a batch as a vector environment gives it, or a list of observations.

        With a recurrent network or a residual, each row goes on from the same row of the last call,
        unless it is `first`. The size can then change only after `reset`, or if all are `first`.
        """
        try:
            if not isinstance(observations, list):
                observations = list(iterate(batch_space(self.observation_space), observations))
            masks = [None] * len(observations) if action_mask is None else action_mask
            rows = [self._checked(*pair) for pair in zip(observations, masks, strict=True)]
            observations = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
            if len(self._carries) != len(rows):
                self._require_fresh_start(len(rows), first)
                self._carries = self._acting.empty_carry(len(rows))
                self._steerings.pop("batch", None)
            starts = np.zeros(len(rows), np.bool_)
            if first is not None:
                starts = np.asarray(first, np.bool_)
                self._carries[starts] = 0
        except (LookupError, TypeError, ValueError):
            raise InputError(
                "act_batch needs some observations, and as many of `action_mask` and `first`."
            ) from None
        seen, whole = self._steered("batch", observations, starts)
        decisions, self._carries = self._appraiser.decide(seen, self._carries, explore, whole)
        return decisions

    def reset(self) -> None:
        """Forgets the episode so far. A recurrent or residual policy needs this before each."""
        for steering in self._steerings.values():
            steering.restart()
        self._carry, self._carries = self._acting.empty_carry(1), self._acting.empty_carry(0)

    @cached_property
    def _appraiser(self) -> Appraiser:
        return Appraiser(self._plan, self._saved, self._reward_scale)

    @cached_property
    def _guard(self) -> Guard | None:
        """Text is the caller's to leave out."""
        return Guard(self._spaces) if self.config.env.strict else None

    def _require_fresh_start(self, count: int, first: Any) -> None:
        is_remembering = (self._plan.state_size or self._controller) and len(self._carries)
        if is_remembering and (first is None or not np.all(first)):
            raise InputError(
                f"act_batch was given {count} observations, and {len(self._carries)} the last "
                "time. The policy has a state for each row, so keep the size, or call reset()."
            )

    def _checked(self, observation: Any, action_mask: Any) -> Observations:
        """As a batch of one."""
        spaces = self._spaces
        if action_mask is not None and spaces.mask != MASK:
            raise InputError(f"This run had no {MASK} in `info`, so `act` takes none.")
        if action_mask is None and spaces.mask == MASK:
            raise InputError(f"This run was trained with masks. {PASS_THE_MASK}")
        try:
            check_observation(spaces.leaves, observation, ())
            if self._guard:
                self._guard.see(observation)
            batch = {
                leaf.name: np.array([leaf.pick(observation)], leaf.field.dtype)
                for leaf in spaces.leaves
            }
            if spaces.mask == MASK:
                batch[MASK] = checked_mask(action_mask, spaces)[None]
        except BadValue as error:
            raise InputError(str(error)) from None
        if bad := non_finite(batch):
            raise InputError(str(bad[0]))
        return batch

    def _steered(
        self, caller: str, observations: Observations, starts: Array
    ) -> tuple[Observations, Callable[[Array], Array]]:
        """What the network sees, and the function from its actions to the environment's."""
        if self._controller is None:
            return observations, lambda actions: actions
        if caller not in self._steerings:
            self._steerings[caller] = Steering(self._plan, self._controller, len(starts))
        steering = self._steerings[caller]
        steering.see(observations, np.where(starts, FIRST, 0))
        return steering.shown(observations), steering.added_to

    def _actions(self, observations: Observations, explore: bool) -> list[Any]:
        first_stream = torch.zeros(1, dtype=torch.int64) if explore else None
        seen, whole = self._steered("one", observations, np.zeros(1, np.bool_))
        with self._threads_for_one():
            actions, self._carry = self._acting.act_as_trained(seen, self._carry, first_stream)
        each = zip(self._spaces.members, self._spaces.each_for_env(whole(actions)), strict=True)
        return [own.one_by_one(action) for own, action in each]
