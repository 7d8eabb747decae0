"""Makes copies of the environment that a config describes."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import VectorEnv

from repertory.config.schema import NO_ENV, EnvConfig
from repertory.envs.games.interface import as_game
from repertory.envs.make.envpool import EnvPool, pool_arguments
from repertory.envs.make.find import find_env
from repertory.envs.make.indices import CopyIndex, claim
from repertory.envs.make.legacy import AnyApi
from repertory.envs.make.limits import limit_of
from repertory.envs.make.normalizers import running_normalizers
from repertory.envs.make.reseeding import seed_every_reset
from repertory.envs.make.tensors import as_vector
from repertory.envs.make.wrappers import copied, wrapper_call
from repertory.envs.outputs.actions_taken import RescaledReports
from repertory.envs.outputs.masks import MaskInInfo, masks_method, mentions_masks
from repertory.errors import InputError
from repertory.rendering.camera import Camera
from repertory.system.seeds import replacement_seed
from repertory.system.user_code import (
    add_import_path,
    check_arguments,
    parameters_of,
    takes,
    users_code,
)

# What ALE's vector environment must be told: to report raw rewards, and to start no threads.
_NATIVE_OPTIONS = {"reward_clipping": False, "num_threads": 1}


class EnvFactory:
    def __init__(
        self,
        config: EnvConfig,
        camera: Camera | None = None,
        seeds_each: bool = False,
        first_seed: int = 0,
    ) -> None:
        """With a `camera`, the copies render. They are otherwise the same as in training.

        `seeds_each` passes over a native vector form whose copies draw from one generator.
        `first_seed` is the first copy's, for an environment that takes one when it is made.
        """
        if config.spaces is not None:
            raise InputError(
                "This run's environment is outside (env.spaces), so Repertory cannot play it. "
                "Name a simulator of it with `--set env.id=ID`, or start `repertory serve DIR` "
                "and let yours connect."
            )
        if config.id == NO_ENV:
            raise InputError(
                "This run has only its data, and no environment. To score it, name one: "
                "`repertory evaluate DIR --set env.id=ID`."
            )
        self._seeds_each, self._first_seed = seeds_each, first_seed
        self._times_made: Counter[int] = Counter()
        self.config = config
        self.flaw: str | None = None
        """Why the scores of its copies are false. Only a run that is not strict has any."""
        self._camera = camera
        add_import_path(config.import_path)
        self._kwargs: dict[str, Any] = config.arguments
        self._limit = config.max_episode_steps
        self._wrappers = [wrapper_call(reference) for reference in config.wrappers]
        for index, (wrapper, kwargs) in enumerate(self._wrappers):
            check_arguments(wrapper, kwargs, f"env.wrappers.{index}.kwargs", given=1)
        found: EnvSpec | Callable[..., Any]
        self._create: Callable[..., Any]
        if config.backend == "envpool":
            found, self._kwargs, self._limit = EnvPool, pool_arguments(config), None
        else:
            found = find_env(config.id)
        self._spec = found if isinstance(found, EnvSpec) else None
        with users_code(f"Importing {config.id}"):
            self._create = self._adopt(found) if isinstance(found, EnvSpec) else found
        self._parameters = parameters_of(self._create)
        self.takes_size = "num_envs" in self._parameters and "num_envs" not in self._kwargs
        check_arguments(self._create, self._arguments(0, 1, 0), "env.kwargs")
        registered = self._spec.max_episode_steps if self._spec else None
        self.declared_limit = config.max_episode_steps or registered
        """The time limit of the config, or else of the registration."""
        self.episode_limit: int | None = self.declared_limit
        """The most steps in an episode. Once a copy has been made, its own wrappers count too."""
        self.may_give_masks = False

    @property
    def limits_episodes(self) -> bool:
        return bool(self.episode_limit)

    def claim(self, index: int, count: int) -> list[CopyIndex]:
        """Reserves these copies' values of `copy_index`, for as long as the claims are kept."""
        takes_index = "copy_index" in self._parameters and "copy_index" not in self._kwargs
        return claim(index, count) if takes_index else []

    def next_seed(self, index: int) -> int:
        """Returns the seed to make a copy with. Each is new, or a fault might be repeated."""
        self._times_made[index] += 1
        times = self._times_made[index]
        if times == 1:
            return self._first_seed + index
        return replacement_seed(np.random.default_rng([self._first_seed + index, times]))

    def make(self, index: int, count: int) -> Any:
        """Makes copy number `index`, or a vector environment of up to `count` from there on."""
        claims, seed = self.claim(index, count), self.next_seed(index)
        with users_code(f"Making {self.config.id}"):
            arguments = self._arguments(claims[0].index if claims else index, count, seed)
            bare = self._instantiate(arguments)
            env = as_vector(bare)
            if isinstance(env, VectorEnv):
                env = self._wrap_vector(env)
            elif as_game(env) is not None:
                env = self._wrap_game(env)
            else:
                env = self._wrap_single(env)
            if isinstance(env, gymnasium.Env) and (masks := masks_method(env)):
                env = MaskInInfo(env, masks)
            if self._camera:
                self._camera.attach(env, bare, arguments)
            self._inspect(env)
            return env

    def _wrap_vector(self, env: Any) -> Any:
        if self._limit:
            raise InputError(
                f"env.max_episode_steps cannot limit {self.config.id}, which is a vector "
                "environment. Limit its copies where it makes them."
            )
        return self._with_wrappers(self._seeded(env))

    def _wrap_game(self, env: Any) -> Any:
        env = self._with_wrappers(env)
        if game := as_game(env):
            game.limit = self._limit
            return self._seeded(game)
        # Its wrappers have left one agent.
        return env if isinstance(env, VectorEnv) else self._limited(self._seeded(AnyApi(env)))

    def _wrap_single(self, env: Any) -> Any:
        env = AnyApi(env)
        env.unwrapped.spec = self._spec
        env = self._limited(self._seeded(env))
        if self._wrappers:
            # A frame stack keeps observations, whose array the environment may reuse.
            env = gymnasium.wrappers.TransformObservation(env, copied, None)
        return self._with_wrappers(env)

    def _with_wrappers(self, env: Any) -> Any:
        for wrapper, kwargs in self._wrappers:
            env = wrapper(env, **kwargs)
            if isinstance(env, gymnasium.wrappers.RescaleAction):
                env = RescaledReports(env)
        return env

    def _limited(self, env: Any) -> Any:
        return gymnasium.wrappers.TimeLimit(env, self._limit) if self._limit else env

    def _seeded(self, env: Any) -> Any:
        if self.config.seed_every_reset:
            seed_every_reset(env)
        return env

    def _inspect(self, env: Any) -> None:
        self.episode_limit = min(filter(None, [self.declared_limit, limit_of(env)]), default=None)
        self.may_give_masks = mentions_masks(env)
        self.flaw = running_normalizers(env, self.config.id)
        if self.flaw and self.config.strict:
            with suppress(Exception):
                env.close()
            raise InputError(self.flaw)

    def _instantiate(self, arguments: dict[str, Any]) -> Any:
        is_named = "render_mode" in self._parameters
        if self._camera and takes(self._create, "render_mode"):
            metadata = getattr(self._create, "metadata", None) or {}
            declared = metadata.get("render_modes") or ()
            mode = self._camera.choose_mode(declared, arguments.get("render_mode"))
            try:
                return self._create(**arguments | {"render_mode": mode})
            except TypeError as error:
                # Only trying shows whether `**kwargs` leads to something that takes it.
                if is_named or "render_mode" not in str(error):
                    raise
                self._camera.mode = None
        return self._create(**arguments)

    def _arguments(self, index: int, count: int, seed: int) -> dict[str, Any]:
        asked = {"copy_index": index, "num_envs": count}
        if self.config.pass_seed:
            asked["seed"] = seed
        return {k: v for k, v in asked.items() if k in self._parameters} | self._kwargs

    def _adopt(self, spec: EnvSpec) -> Callable[..., Any]:
        """Takes on a registration's settings. Prefers its vector form, if that can honour ours."""
        self._kwargs = spec.kwargs | self._kwargs
        self._limit = self._limit or spec.max_episode_steps
        self._wrappers[:0] = [
            (load_env_creator(w.entry_point), w.kwargs or {}) for w in spec.additional_wrappers
        ]
        if spec.vector_entry_point is not None:
            native = _loaded(spec.vector_entry_point)
            accepted = parameters_of(native)
            wanted = self._kwargs | ({"max_episode_steps": self._limit} if self._limit else {})
            fits = not self._wrappers and set(wanted) <= set(accepted)
            fits &= not self._seeds_each or native.__module__.startswith("ale_py")
            if spec.entry_point is None or fits:
                self._kwargs = {k: v for k, v in _NATIVE_OPTIONS.items() if k in accepted} | wanted
                self._limit = None
                return native
        return _loaded(spec.entry_point)


def _loaded(entry_point: Any) -> Callable[..., Any]:
    create: Callable[..., Any] = entry_point
    return load_env_creator(entry_point) if isinstance(entry_point, str) else create
