"""A controller at work on some copies: in the policy's place, or beneath a residual policy."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from repertory.agent.plan import Plan
from repertory.envs.controllers import Controller, Instance
from repertory.evaluation.play import Player
from repertory.experience.rows import FINAL, FIRST, IDLE, TRUNCATED, Array
from repertory.extend.interface import Buffer
from repertory.spaces.agent import Observations
from repertory.spaces.game import ACTS, FLAGS
from repertory.spaces.residual import summed


def controller_of(plan: Plan, is_strict: bool = False) -> Controller:
    assert plan.config.controller is not None
    return Controller(plan.config.controller, is_strict)


def warms_up(plan: Plan) -> bool:
    """Whether the controller acts in place of random actions, until the first update."""
    config = plan.config
    is_random = isinstance(plan.table, Buffer) and not config.warm_start
    has_controller = config.controller is not None and not config.residual
    return config.clones_controller or (is_random and has_controller)


class Steering:
    """Has an instance of the controller for each copy, and in a game for each of its agents."""

    def __init__(
        self, plan: Plan, controller: Controller, copies: int, is_contest: bool = False
    ) -> None:
        """`is_contest` is for an evaluation, in which opponents may take some agents' places."""
        self._plan, self._controller, self._is_contest = plan, controller, is_contest
        self._spaces = spaces = plan.spaces.of_env
        self.is_residual = bool(plan.config.residual)
        self._instances: dict[tuple[int, int], Instance] = {}
        self._is_new = np.ones((copies, len(spaces.members)), np.bool_)
        self._is_ours = self._is_new.copy()
        fields = [own.action_field for own in spaces.members]
        self._actions = [np.zeros((copies, *field.shape), field.dtype) for field in fields]
        """Each agent's latest. A row that needs no new one keeps it."""

    def see(self, observations: Observations, flags: Array, bootstraps: bool = False) -> None:
        """Has the controller answer the new rows. Call it once for each.

        If the run `bootstraps`, it also answers the last one of an episode that was truncated.
        """
        flags = flags[:, None]
        own_flags = observations.get(FLAGS, np.where(flags & FINAL, flags & FINAL, ACTS))
        self._is_ours[:] = self._plan.own_agents(observations, self._is_contest)
        is_fresh = flags & IDLE == 0
        is_due = is_fresh & self._is_ours & (own_flags & (ACTS | TRUNCATED * bootstraps) != 0)
        self._is_new |= (is_fresh & (flags & FIRST != 0)) | (is_due & (own_flags & FIRST != 0))
        for agent, own in enumerate(self._spaces.members):
            if copies := np.flatnonzero(is_due[:, agent]).tolist():
                seen = self._spaces.of_agent(agent, observations)
                each = [self._instance(copy, agent).act(seen, copy) for copy in copies]
                by_leaf = {name: np.array([action[name] for action in each]) for name in each[0]}
                self._actions[agent][copies] = own.stored_actions(by_leaf)

    def restart(self) -> None:
        """Has every copy's next row begin an episode."""
        self._is_new.fill(True)

    def shown(self, observations: Observations) -> Observations:
        """The observations as the policy has them: if it is a residual, with the latest actions."""
        if not self.is_residual:
            return observations
        spaces, shown = self._plan.spaces, dict(observations)
        for agent, own in enumerate(spaces.members):
            values = [shown.pop(spaces.column(agent, leaf.name)) for leaf in own.of_env.leaves]
            values.append(self._actions[agent].copy())
            for leaf, value in zip(own.leaves, values, strict=True):
                shown[spaces.column(agent, leaf.name)] = value
        return shown

    def in_place_of(self, actions: Array) -> Array:
        """The controller's actions, and of these only the opponents'."""
        return self._joined(actions, lambda controller, *_: controller)

    def added_to(self, actions: Array) -> Array:
        """What the environment is given for a residual policy's actions."""
        share = self._plan.config.residual
        assert share is not None
        return self._joined(
            actions, lambda base, own, box: summed(base, own, box.low, box.high, share)
        )

    def _joined(self, actions: Array, join: Callable[[Array, Array, Any], Array]) -> Array:
        flat, end = actions.reshape(len(actions), -1).copy(), 0
        for agent, own in enumerate(self._spaces.members):
            controller = self._actions[agent]
            start, end = end, end + controller[0].size
            part, is_ours = flat[:, start:end], self._is_ours[:, agent]
            joined = join(controller, part.reshape(controller.shape), own.action)
            part[is_ours] = joined.reshape(part.shape)[is_ours]
        return flat.reshape(actions.shape)

    def _instance(self, copy: int, agent: int) -> Instance:
        if (instance := self._instances.get((copy, agent))) is None:
            spaces, name = self._spaces.members[agent], self._spaces.names[agent]
            instance = self._instances[copy, agent] = self._controller.instance(spaces, name)
        if self._is_new[copy, agent]:
            self._is_new[copy, agent] = False
            instance.reset()
        return instance


def player_of(plan: Plan, policy: Player, stand_in: Controller | None = None) -> Player:
    """The player of a run's `policy`, or of a controller in its place."""
    if stand_in:
        return _controller_player(plan, stand_in, policy)
    return _residual_player(plan, policy) if plan.config.residual else policy


def _residual_player(plan: Plan, policy: Player) -> Player:
    steering_for = _steerings(plan, controller_of(plan))

    def act(observations: Observations, flags: Array) -> Array:
        steering = steering_for(len(flags))
        steering.see(observations, flags)
        return steering.added_to(policy(steering.shown(observations), flags))

    return act


def _controller_player(plan: Plan, controller: Controller, policy: Player) -> Player:
    """The run's `policy` is asked only for a game's opponents."""
    steering_for, field = _steerings(plan, controller), plan.spaces.action_field

    def act(observations: Observations, flags: Array) -> Array:
        steering = steering_for(len(flags))
        steering.see(observations, flags)
        if not plan.has_opponents:
            return steering.in_place_of(np.zeros((len(flags), *field.shape), field.dtype))
        return steering.in_place_of(policy(steering.shown(observations), flags))

    return act


def _steerings(plan: Plan, controller: Controller) -> Callable[[int], Steering]:
    """A player learns only from its first rows how many copies there are."""
    return cache(lambda copies: Steering(plan, controller, copies, is_contest=True))
