"""How a policy sees its agents: as lanes, each of which looks like an environment with one agent.

A view takes a team's columns with any leading axes, and puts an axis of lanes after those.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces as gym

from repertory.errors import InputError
from repertory.experience.rows import FINAL, TRUNCATED, Array
from repertory.spaces.actions import (
    Mixed,
    center_and_radius,
    choices,
    first_choices,
    is_bounded,
    joined_boxes,
)
from repertory.spaces.agent import MASK, Observations, Spaces
from repertory.spaces.game import ACTS, FLAGS, GONE, WAITS, WORLD, TeamSpaces, column
from repertory.spaces.leaves import Items, Leaf, Space


class Each:
    """One lane for each agent. Observations or actions that differ between them are padded."""

    def __init__(self, team: TeamSpaces, agents: Sequence[int], identify: bool) -> None:
        self.lanes = len(agents)
        self._team = team
        self._agents = agents
        self._members = members = [team.members[agent] for agent in agents]
        self.identifies = identify
        observation, action = members[0].observation, members[0].action
        self.width = 0
        self._dtype: type[np.floating[Any]] = np.float32
        self._grid: tuple[int, int] | None = None
        if any(own.observation != observation for own in members):
            if any(isinstance(leaf.space, Items) for own in members for leaf in own.leaves):
                raise InputError(
                    "One policy cannot pad observations that differ and hold a Sequence. Give "
                    "their agents different policies under agents.policies."
                )
            self.width = max(sum(gym.flatdim(x.space) for x in own.leaves) for own in members)
            if any(leaf.field.dtype == "float64" for own in members for leaf in own.leaves):
                self._dtype = np.float64
            observation = gym.Box(-np.inf, np.inf, (self.width,), self._dtype)
        self.pads_actions = any(own.action != action for own in members)
        if self.pads_actions:
            action = self._padded_action()
        if identify:
            observation = gym.Dict(agent=gym.Discrete(self.lanes), own=observation)
        self.spaces = Spaces(observation, action, mask=MASK if members[0].mask else None)

    def observations(self, columns: Any) -> Observations:
        batch = columns[FLAGS].shape[:-1]
        lanes = [self._lane(lane, columns, batch) for lane in range(self.lanes)]
        return {name: np.stack([lane[name] for lane in lanes], len(batch)) for name in lanes[0]}

    def actions(self, action: Array) -> list[Array]:
        """From [copies, lanes, ...], each agent's as [copies, elements]."""
        flat = action.reshape(len(action), self.lanes, -1)
        if not self.pads_actions:
            return list(flat.swapaxes(0, 1))
        result = []
        for lane, own in enumerate(self._members):
            part = flat[:, lane, : math.prod(own.action_field.shape)]
            if isinstance(own.action, gym.Box):
                center, radius = center_and_radius(own.action)
                part = center.ravel() + radius.ravel() * part
            result.append(part)
        return result

    def stored_actions(self, actions: Sequence[Array], acts: Array) -> Array:
        """The inverse of `actions`, from those of all the game's agents in consecutive rows.

        Where `acts`, [rows, agents], is false, a lane repeats its last action.
        """
        field = self.spaces.action_field
        stored = np.zeros((len(acts), self.lanes, math.prod(field.shape)), field.dtype)
        for lane, (agent, own) in enumerate(zip(self._agents, self._members, strict=True)):
            part = np.where(acts[:, agent, None], actions[agent].reshape(len(acts), -1), 0)
            if self.pads_actions and isinstance(own.action, gym.Box):
                center, radius = center_and_radius(own.action)
                part = (part - center.ravel()) / radius.ravel()
            acted_at = np.maximum.accumulate(np.where(acts[:, agent], np.arange(len(acts)), 0))
            stored[:, lane, : part.shape[1]] = part[acted_at]
        return stored.reshape(len(acts), self.lanes, *field.shape)

    def _lane(self, lane: int, columns: Any, batch: tuple[int, ...]) -> Observations:
        own, seen = self._members[lane], self._team.of_agent(self._agents[lane], columns)
        observations = {leaf.name: seen[leaf.name] for leaf in own.leaves}
        if self.width:
            flat = np.concatenate([_flat(f, seen[f.name], batch) for f in own.leaves], -1)
            observations = {"observation": np.zeros((*batch, self.width), self._dtype)}
            observations["observation"][..., : flat.shape[-1]] = flat
        if self.identifies:
            observations = {
                name.replace("observation", "observation/own", 1): array
                for name, array in observations.items()
            }
            observations["observation/agent"] = np.full(batch, lane)
        if own.mask:
            observations[MASK] = self.padded_mask(own, _mask(own, seen, batch))
        return observations

    def _padded_action(self) -> Space:
        members = self._members
        elements = max(math.prod(own.action_field.shape) for own in members)
        _require_one_kind(self._team, self._agents)
        if boxes := [own.action for own in members if isinstance(own.action, gym.Box)]:
            bound = 1 if all(is_bounded(box).all() for box in boxes) else np.inf
            return gym.Box(-bound, bound, (elements,))
        most = max(int(choices(own.action).max()) for own in members)
        self._grid = (elements, most)
        return gym.MultiDiscrete([most] * elements)

    def padded_mask(self, own: Spaces, mask: Array) -> Array:
        """An element that the agent lacks has one legal choice, and so no effect on any loss."""
        if self._grid is None:
            return mask
        counts = choices(own.action).ravel()
        exists = np.zeros(self._grid, np.bool_)
        exists[: len(counts)] = np.arange(self._grid[1]) < counts[:, None]
        padded = np.zeros((*mask.shape[:-1], *self._grid), np.bool_)
        padded[..., exists] = mask
        padded[..., len(counts) :, 0] = True
        return padded.reshape(*mask.shape[:-1], -1)


class Joined:
    """One lane that shows every agent's observation, and which of them are new."""

    lanes = 1

    def __init__(self, team: TeamSpaces, shown_if: int = ACTS | WAITS | FINAL) -> None:
        """An agent whose flags have none of the bits `shown_if` is all zeros."""
        self._team = team
        self._shown_if = shown_if
        parts = [(str(agent), own.observation) for agent, own in enumerate(team.members)]
        seen = gym.Dict([*parts, ("present", gym.MultiBinary(len(parts)))])
        self.spaces = Spaces(seen, gym.Discrete(1))

    def observations(self, columns: Any) -> Observations:
        flags = np.where(columns[FLAGS] & GONE, 0, columns[FLAGS] & self._shown_if)
        observations = {}
        for agent, own in enumerate(self._team.members):
            for leaf in own.leaves:
                is_live = flags[..., agent].reshape(*flags.shape[:-1], *[1] * len(leaf.field.shape))
                name = column(agent, leaf.name)
                observations[name] = np.where(
                    is_live, columns[name], np.zeros((), columns[name].dtype)
                )
        observations["observation/present"] = (flags & (ACTS | FINAL) != 0).astype(np.int8)
        return {name: np.expand_dims(array, flags.ndim - 1) for name, array in observations.items()}


class Central(Joined):
    """It also chooses the joint action."""

    def __init__(self, team: TeamSpaces) -> None:
        # Only what `repertory.load`'s caller can show it too, or would after a time limit.
        super().__init__(team, ACTS | TRUNCATED)
        _require_one_kind(team, range(len(team.members)))
        seen, actions = self.spaces.observation, [own.action for own in team.members]
        if boxes := [action for action in actions if isinstance(action, gym.Box)]:
            self.spaces = Spaces(seen, joined_boxes(boxes))
        else:
            counts = np.concatenate([choices(action).ravel() for action in actions])
            self.spaces = Spaces(seen, gym.MultiDiscrete(counts), mask=MASK)

    def observations(self, columns: Any) -> Observations:
        observations = super().observations(columns)
        if self.spaces.mask:
            flags, masks = columns[FLAGS], []
            for agent, own in enumerate(self._team.members):
                mask = _mask(own, self._team.of_agent(agent, columns), flags.shape[:-1])
                is_live = flags[..., agent, None] & (ACTS | TRUNCATED)
                masks.append(np.where(is_live, mask, idle_mask(own)))
            observations[MASK] = np.concatenate(masks, -1)[..., None, :]
        return observations

    def actions(self, action: Array) -> list[Array]:
        return [action[:, 0, part] for part in self._team.action_parts]

    def stored_actions(self, actions: Sequence[Array], acts: Array) -> Array:
        """The inverse of `actions`. Where `acts`, [rows, agents], is false, they are zeros."""
        flat = [action.reshape(len(acts), -1) for action in actions]
        return np.hstack([np.where(acts[:, i, None], x, 0) for i, x in enumerate(flat)])[:, None]


class World:
    """One lane that shows the game's `state()`."""

    def __init__(self, spaces: Spaces) -> None:
        self.spaces = spaces

    def observations(self, columns: Any) -> Observations:
        axis = columns[FLAGS].ndim - 1
        return {f.name: np.expand_dims(columns[WORLD + f.name], axis) for f in self.spaces.leaves}


def idle_mask(own: Spaces) -> Array:
    """An agent that is absent, and will stay so, gets no choice."""
    return np.concatenate([np.arange(n) == 0 for n in choices(own.action).flat])


def _mask(own: Spaces, seen: Observations, batch: tuple[int, ...]) -> Array:
    parts = [seen[name].reshape(*batch, -1) for name in own.mask_fields]
    return np.asarray((parts[0] if len(parts) == 1 else np.concatenate(parts, -1)) != 0)


def _flat(leaf: Leaf, values: Array, batch: tuple[int, ...]) -> Array:
    """As `gymnasium.spaces.flatten` would make each, but with pixels from 0 to 1."""
    values, space = values.reshape(*batch, -1), leaf.space
    if isinstance(space, gym.Box | gym.MultiBinary):
        return values / space.high.max(initial=1) if leaf.is_pixels else values  # type: ignore[union-attr]
    elements = enumerate(zip(choices(space).flat, first_choices(space).flat, strict=True))
    return np.concatenate([values[..., i, None] == np.arange(n) + s for i, (n, s) in elements], -1)


def _require_one_kind(team: TeamSpaces, agents: Sequence[int]) -> None:
    for agent in agents:
        if isinstance(team.members[agent].action, Mixed):
            raise InputError(
                f"{team.names[agent]}'s actions mix discrete and continuous parts, so only agents "
                "with the same actions can share its policy. Change agents.policies."
            )
    by_kind = {isinstance(team.members[a].action, gym.Box): team.names[a] for a in agents}
    if len(by_kind) > 1:
        raise InputError(
            f"One policy cannot both steer {by_kind[True]}, whose actions are a Box, and choose "
            f"for {by_kind[False]}. Give them different policies under agents.policies."
        )
