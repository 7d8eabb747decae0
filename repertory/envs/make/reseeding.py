"""Seeds every episode of an environment that would otherwise go back to its last seed."""

import time
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.vector import SyncVectorEnv, VectorEnv

from repertory.envs.attributes import layers_of
from repertory.envs.games.interface import Turn
from repertory.system.seeds import replacement_seed
from repertory.system.tensors import to_host

_MOST_STEPS, _MOST_SECONDS = 10_000, 1.0


def prevent_repeats(env: Any) -> None:
    """Of the vector environments, only a SyncVectorEnv lets its copies' resets be reached."""
    if not isinstance(env, VectorEnv):
        *_, bare = layers_of(env)
        if not type(bare).__module__.startswith("ale_py"):  # A seed makes it load its game again.
            env.reset = Reseeding(env, bare)
    elif isinstance(env.unwrapped, SyncVectorEnv):
        for copy in env.unwrapped.envs:
            prevent_repeats(copy)


class Reseeding:
    """Stands in for a `reset`, and looks at the first episode without a seed after one with.

    If that starts as the seeded one did, and `np_random` is not being drawn from either, the
    seeded one's actions are played again. If they lead to the same, every episode gets a seed.
    If not, the environment moves on by itself, and a seed might send it back to its start.
    """

    def __init__(self, env: Any, bare: Any) -> None:
        self._reset, self._bare = env.reset, bare
        self._recording = Recording(env)
        self._recorded_seed: int | None = None
        self._seed: int | None = None
        self._seeds = np.random.default_rng()
        self._first_observation: Any = None
        self._generator: Any = None
        self._repeats = False

    def __call__(self, seed: int | None = None, **arguments: Any) -> Any:
        self._recording.stop()
        if seed is not None:
            result = self._reset(seed=seed, **arguments)
            self._seed, self._seeds = seed, np.random.default_rng(seed)
            self._first_observation = _fingerprint(to_host(result[0]))
            self._generator = self._own_generator()
            if not self._recording.outcomes:  # Only one, since every episode may have a seed.
                self._recorded_seed = seed
                self._recording.start()
            return result
        if not self._repeats:
            result = self._reset(seed=None, **arguments)
            is_suspect = self._seed is not None and self._starts_alike(result[0])
            last_seed, self._seed = self._seed, None
            if not is_suspect:
                return result
            self._repeats = self._plays_alike(last_seed, arguments)
            if not self._repeats:
                self._reset(seed=last_seed, **arguments)  # So that the trial skips no episode.
                return self._reset(seed=None, **arguments)
        return self._reset(seed=replacement_seed(self._seeds), **arguments)

    def _plays_alike(self, last_seed: int | None, arguments: dict[str, Any]) -> bool:
        if last_seed != self._recorded_seed:
            self._reset(seed=self._recorded_seed, **arguments)
            self._reset(seed=None, **arguments)
        unseeded = self._recording.replay()
        if unseeded == self._recording.outcomes:
            return True
        # The difference may be the work of a curriculum, and then shows with the seed too.
        self._reset(seed=self._recorded_seed, **arguments)
        return self._recording.replay() == unseeded

    def _starts_alike(self, observation: Any) -> bool:
        generator = self._own_generator()
        if generator is self._generator and isinstance(generator, np.random.Generator):
            unused = np.random.default_rng(self._seed).bit_generator.state
            if _fingerprint(generator.bit_generator.state) != _fingerprint(unused):
                return False
        return bool(_fingerprint(to_host(observation)) == self._first_observation)

    def _own_generator(self) -> Any:
        """Not by Gymnasium's property, which would make one."""
        own = getattr(self._bare, "__dict__", {})
        return own.get("_np_random", own.get("np_random"))


class Recording:
    """The start of one episode. It stands in for the environment's `step` only while it records."""

    def __init__(self, env: Any) -> None:
        self.outcomes: list[int] = []
        self._env, self._step = env, env.step
        self._displaced = env.step
        self._actions: list[Any] = []
        self._seconds = 0.0

    def start(self) -> None:
        self._displaced = self._env.step  # A camera may have put its own there.
        self._env.step = self._record

    def stop(self) -> None:
        if self._env.step == self._record:
            self._env.step = self._displaced

    def replay(self) -> list[int]:
        """The outcomes of the same actions, up to the first that differs."""
        outcomes = []
        with suppress(Exception):  # In another episode, an action may be illegal.
            for kept, recorded in zip(self._actions, self.outcomes, strict=True):
                action, named = deepcopy(kept)
                outcomes.append(_outcome(self._step(*action, **named)))
                if outcomes[-1] != recorded:
                    break
        return outcomes

    def _record(self, *action: Any, **named: Any) -> Any:
        kept, started = deepcopy((action, named)), time.monotonic()
        result = self._displaced(*action, **named)
        self._actions.append(kept)
        self.outcomes.append(_outcome(result))
        self._seconds += time.monotonic() - started
        if len(self.outcomes) >= _MOST_STEPS or self._seconds > _MOST_SECONDS:
            self.stop()
        return result


def _outcome(result: Any) -> int:
    """Without `info`, which may hold timings."""
    observation, *rest = result._replace(infos={}) if isinstance(result, Turn) else result[:4]
    return hash(_fingerprint([to_host(observation), rest]))


def _fingerprint(value: Any) -> Any:
    if isinstance(value, Mapping):
        return tuple(map(_fingerprint, value.values()))
    if isinstance(value, list | tuple):
        return tuple(map(_fingerprint, value))
    return value.tobytes() if isinstance(value, np.ndarray) else repr(value)
