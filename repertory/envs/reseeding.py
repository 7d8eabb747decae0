"""Seeds every episode of an environment that would otherwise go back to its last seed."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium.vector import SyncVectorEnv, VectorEnv

from repertory.envs.attributes import layers_of
from repertory.system.seeds import replacement_seed
from repertory.system.tensors import to_host


def prevent_repeats(env: Any) -> None:
    """Of the vector environments, only a SyncVectorEnv lets its copies' resets be reached."""
    if not isinstance(env, VectorEnv):
        *_, bare = layers_of(env)
        if not type(bare).__module__.startswith("ale_py"):  # A seed makes it load its game again.
            env.reset = Reseeding(env.reset, bare)
    elif isinstance(env.unwrapped, SyncVectorEnv):
        for copy in env.unwrapped.envs:
            prevent_repeats(copy)


class Reseeding:
    """Stands in for a `reset`, and looks at the first episode without a seed after one with.

    If that starts as the seeded one did, and `np_random` is not being drawn from either, it is
    started again with a seed, as all later episodes are.
    """

    def __init__(self, reset: Callable[..., Any], bare: Any) -> None:
        self._reset, self._bare = reset, bare
        self._seed: int | None = None
        self._seeds = np.random.default_rng()
        self._first_observation: Any = None
        self._generator: Any = None
        self._repeats = False

    def __call__(self, seed: int | None = None, **arguments: Any) -> Any:
        if seed is not None:
            result = self._reset(seed=seed, **arguments)
            self._seed, self._seeds = seed, np.random.default_rng(seed)
            self._first_observation = _fingerprint(to_host(result[0]))
            self._generator = self._own_generator()
            return result
        if not self._repeats:
            result = self._reset(seed=None, **arguments)
            self._repeats = self._seed is not None and self._is_repeat(result[0])
            self._seed = None
            if not self._repeats:
                return result
        return self._reset(seed=replacement_seed(self._seeds), **arguments)

    def _is_repeat(self, observation: Any) -> bool:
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


def _fingerprint(value: Any) -> Any:
    if isinstance(value, Mapping):
        return [_fingerprint(part) for part in value.values()]
    if isinstance(value, list | tuple):
        return [_fingerprint(part) for part in value]
    return value.tobytes() if isinstance(value, np.ndarray) else repr(value)
