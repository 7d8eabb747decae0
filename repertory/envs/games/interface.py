"""Gives one form to the three kinds of environment that have several agents."""

import dataclasses
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from repertory.envs.outputs.masks import masks_method
from repertory.errors import BadValue, InputError
from repertory.spaces.agent import MASK, Spaces
from repertory.spaces.game import TeamSpaces
from repertory.spaces.leaves import Space
from repertory.spaces.serialization import build, describe
from repertory.system.user_code import takes

_NONE: Mapping[Any, Any] = {}
_ALL = "__all__"
"""RLlib's key for the flag that ends the whole game."""
_TIME_LIMIT = "TimeLimit.truncated"


class Turn(NamedTuple):
    """What a reset or a step leads to, by agent. Any mapping may leave agents out."""

    observations: Mapping[Any, Any]
    infos: Mapping[Any, Any]
    acting: Collection[Any]
    """The agents that act next, provided that they have an observation and have not ended."""
    rewards: Mapping[Any, Any] = _NONE
    terminated: Mapping[Any, Any] = _NONE
    truncated: Mapping[Any, Any] = _NONE
    is_over: bool = False


class Game(ABC):
    takes_turns = False

    def __init__(self, env: Any, agents: Sequence[Any]) -> None:
        self.env = env
        self.agents = list(agents)
        self.metadata = getattr(env, "metadata", None) or {}
        self.limit: int | None = None
        self._takes_seed = takes(env.reset, "seed")
        self._masks = masks_method(env) or masks_method(getattr(env, "unwrapped", env))

    @abstractmethod
    def reset(self, seed: int | None) -> Turn: ...

    @abstractmethod
    def step(self, actions: dict[Any, Any], is_last: bool) -> Turn:
        """Takes the agents' actions. `is_last` says that our own time limit ends the episode."""

    def spaces(self, max_items: int) -> TeamSpaces:
        """Returns the agents' spaces. Discrete actions get masks, as any `info` may bring one."""
        names = list(map(str, self.agents))
        if not names or len(set(names)) < len(names):
            raise InputError(f"A game needs agents with different names, but has {names}.")
        agents = {}
        for name, agent in zip(names, self.agents, strict=True):
            try:
                seen, action = self._space("observation", agent), self._space("action", agent)
                own = Spaces.of(seen, action, max_items=max_items)
            except InputError as error:
                raise InputError(f"Agent {name}: {error}") from None
            is_unmasked = own.mask_size and not own.mask
            agents[name] = dataclasses.replace(own, mask=MASK) if is_unmasked else own
        state = self._state_space(max_items)
        return TeamSpaces.joining(agents, takes_turns=self.takes_turns, state=state)

    def masked(self, turn: Turn) -> Turn:
        """Adds what `action_masks()` gives: one by agent, or that of the one whose turn it is."""
        if self._masks is None or turn.is_over:
            return turn
        masks, infos = self._masks(), dict(turn.infos)
        if not isinstance(masks, Mapping):
            if self.takes_turns:
                masks = dict.fromkeys(turn.acting, masks)
            else:
                masks = dict(zip(self.agents, masks, strict=False))
        for agent, mask in masks.items():
            infos[agent] = {MASK: mask} | (infos.get(agent) or {})
        return turn._replace(infos=infos)

    def close(self) -> None:
        self.env.close()

    def _space(self, kind: str, agent: Any) -> Any:
        given = getattr(self.env, f"{kind}_space", None)
        if given is None and (given := getattr(self.env, f"{kind}_spaces", None)) is None:
            raise InputError(f"the environment has no {kind}_space. Give it one for each agent.")
        if callable(given):
            return given(agent)
        is_by_agent = isinstance(given, Mapping | Sequence)
        return given[agent] if is_by_agent else given  # RLlib's agents may all have the one.

    def _state_space(self, max_items: int) -> Space | None:
        space = getattr(self.env, "state_space", None)
        if space is None or not hasattr(self.env, "state"):
            return None
        try:
            return build(describe(space, "state", max_items))
        except InputError:  # The agents' observations serve instead.
            return None

    def _reset(self, seed: int | None) -> Any:
        if self._takes_seed:
            return self.env.reset(seed=seed)
        if seed is not None and callable(getattr(self.env, "seed", None)):
            self.env.seed(seed)
        return self.env.reset()


class Parallel(Game):
    """PettingZoo's parallel interface, or RLlib's."""

    def reset(self, seed: int | None) -> Turn:
        result = self._reset(seed)
        observations, infos = result if isinstance(result, tuple) else (result, None)
        return Turn(observations, infos or _NONE, self.env.agents)

    def step(self, actions: dict[Any, Any], is_last: bool) -> Turn:
        observations, rewards, terminated, truncated, infos = _five(self.env.step(actions), _NONE)
        terminated, truncated = _with_time_limits(terminated, truncated, infos or _NONE)
        self._require_agents(rewards, "rewards", ())
        self._require_agents(terminated, "terminated", [_ALL])
        self._require_agents(truncated, "truncated", [_ALL])
        acting = self.env.agents
        # Code that is written by hand often leaves those that have ended in `agents`.
        is_over = all(terminated.get(agent) or truncated.get(agent) for agent in acting)
        is_over |= bool(terminated.get(_ALL) or truncated.get(_ALL))
        return Turn(observations, infos or _NONE, acting, rewards, terminated, truncated, is_over)

    def _require_agents(self, values: Mapping[Any, Any], name: str, others: Sequence[str]) -> None:
        """Refuses a value under a key that is no agent's, since it would be lost."""
        for key in values.keys() - self.agents - set(others):
            if np.any(values[key]):
                raise BadValue(f"{name} has {key!r}, which is not in `possible_agents`.")


class Turns(Game):
    """PettingZoo's agent-environment cycle."""

    takes_turns = True

    def reset(self, seed: int | None) -> Turn:
        self._reset(seed)
        return self._next_turn(_NONE, is_last=False)

    def step(self, actions: dict[Any, Any], is_last: bool) -> Turn:
        self.env.step(actions[self.env.agent_selection])
        return self._next_turn(dict(self.env.rewards), is_last)

    def _next_turn(self, rewards: Mapping[Any, Any], is_last: bool) -> Turn:
        """Takes the agents that have ended out of the game, up to one that has a move to make."""
        env, observations, infos, terminated, truncated = self.env, {}, {}, {}, {}
        visits: Counter[Any] = Counter()
        while env.agents:
            agent = env.agent_selection
            observations[agent], _, terminated[agent], truncated[agent], infos[agent] = env.last()
            if not (terminated[agent] or truncated[agent]):
                break
            visits[agent] += 1
            if visits[agent] > 1:
                raise BadValue(f"{agent} has ended, but step(None) leaves it in `agents`.")
            env.step(None)
        if is_last:
            observations |= {agent: env.observe(agent) for agent in env.agents}
        acting = [env.agent_selection] if env.agents else []
        return Turn(observations, infos, acting, rewards, terminated, truncated, not acting)


class Lists(Game):
    """A game that takes and gives lists with one item for each agent, None while it is absent."""

    def __init__(self, env: Any) -> None:
        super().__init__(env, [f"agent_{i}" for i in range(len(env.action_space))])

    def reset(self, seed: int | None) -> Turn:
        result = self._reset(seed)
        has_info = isinstance(result, tuple) and len(result) == 2 and _is_sequence(result[0])
        # Two agents' bare observations are a pair too.
        if has_info and len(self.agents) == 2:
            second = self._space("observation", self.agents[1])
            is_odd = isinstance(result[1], dict) and not isinstance(second, Mapping)
            is_odd |= isinstance(result[1], list) and all(isinstance(i, dict) for i in result[1])
            has_info = is_odd or (isinstance(result[0], list) and isinstance(result[1], dict))
        observations, infos = result if has_info else (result, None)
        return Turn(self._each(observations, "observations"), self._infos(infos), self.agents)

    def step(self, actions: dict[Any, Any], is_last: bool) -> Turn:
        result = _five(self.env.step([actions.get(agent) for agent in self.agents]), False)
        names = ("observations", "rewards", "terminated", "truncated")
        observations, rewards, terminated, truncated = map(self._each, result, names)
        ends = [terminated[a] or truncated[a] for a in self.agents if terminated[a] is not None]
        is_over = bool(ends) and all(ends)
        infos = self._infos(result[4])
        told = infos if _is_sequence(result[4]) else result[4] or _NONE
        terminated, truncated = _with_time_limits(terminated, truncated, told)
        return Turn(observations, infos, self.agents, rewards, terminated, truncated, is_over)

    def _space(self, kind: str, agent: Any) -> Any:
        return getattr(self.env, f"{kind}_space")[self.agents.index(agent)]

    def _each(self, values: Any, name: str) -> dict[str, Any]:
        """Returns the values by agent. A reward or a flag may be one value for all."""
        if not _is_sequence(values) and name != "observations":
            return dict.fromkeys(self.agents, values)
        if not _is_sequence(values) or len(values) != len(self.agents):
            raise BadValue(f"{name} must be a list of {len(self.agents)}, but is {values!r:.80}.")
        return dict(zip(self.agents, values, strict=True))

    def _infos(self, infos: Any) -> Mapping[Any, Any]:
        return self._each(infos, "infos") if _is_sequence(infos) else {self.agents[0]: infos}


def as_game(env: Any) -> Game | None:
    """Returns the environment as a `Game`, or None if it has only one agent."""
    if hasattr(env, "agent_iter") and hasattr(env, "possible_agents"):
        if not getattr(env, "metadata", {}).get("is_parallelizable"):
            return Turns(env, env.possible_agents)
        from pettingzoo.utils.conversions import aec_to_parallel

        env = aec_to_parallel(env)
    if hasattr(env, "possible_agents"):
        return Parallel(env, env.possible_agents)
    if any(kind.__module__.startswith("pettingzoo.") for kind in type(env).__mro__):
        raise InputError(f"{type(env).__name__} has no possible_agents. List them all there.")
    actions = getattr(env, "action_space", None)
    observations = getattr(env, "observation_space", None)
    is_counted = hasattr(env, "n_agents") and type(actions).__name__ == "Tuple"
    if not (isinstance(actions, list | tuple) or is_counted):
        return None
    if not isinstance(observations, Sequence) or len(observations) != len(env.action_space):
        raise InputError(
            f"{type(env).__name__} has an action_space for each of {len(env.action_space)} agents. "
            "Make its observation_space a list of as many."
        )
    return Lists(env)


def _five(result: Any, never: Any) -> tuple[Any, ...]:
    """Returns five values, also from older code that has `done` for both kinds of end."""
    if len(result) not in (4, 5):
        raise BadValue("step must return (observations, rewards, terminated, truncated, infos).")
    return tuple(result) if len(result) == 5 else (*result[:3], never, result[3])


def _with_time_limits(terminated: Any, truncated: Any, infos: Any) -> tuple[Any, Any]:
    """Turns `done` into `truncated` where `info` tells of a time limit, for one agent or all."""
    if not any(terminated.values()) or any(truncated.values()):
        return terminated, truncated
    own = {key for key, info in infos.items() if isinstance(info, dict) and info.get(_TIME_LIMIT)}
    ended = {key for key, done in terminated.items() if done}
    cut = ended if infos.get(_TIME_LIMIT) else ended & own
    if own and terminated.get(_ALL):
        cut.add(_ALL)
    terminated = {key: done and key not in cut for key, done in terminated.items()}
    return terminated, {**truncated, **dict.fromkeys(cut, True)}


def _is_sequence(values: Any) -> bool:
    return isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.ndim > 0)
