"""Recognises an environment that stacks frames, so that each frame can be stored once."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import FrameStackObservation

from repertory.envs.make.envpool import EnvPool
from repertory.envs.outputs.masks import MaskInInfo
from repertory.spaces.agent import Stack


def stack_of(env: Any) -> Stack | None:
    """Returns the frame stack, if code that we know makes it as the last thing that it does."""
    env = env.env if isinstance(env, MaskInInfo) else env
    if type(env) is FrameStackObservation:
        repeats = env.padding_type == "reset"
        # Its "zero" is the nearest value to 0 that the space contains.
        is_known = repeats or _is_zero(env.padding_value)
        return Stack(env.stack_size, not repeats) if is_known else None
    if type(env).__name__ == "AtariVectorEnv" and type(env).__module__.startswith("ale_py"):
        # When it resets within a step, the next episode's first stack has two frames in it.
        is_regular = AutoresetMode(env.autoreset_mode) is AutoresetMode.NEXT_STEP
        return Stack(env.single_observation_space.shape[0], True) if is_regular else None
    return env.stack if isinstance(env, EnvPool) else None


def _is_zero(value: Any) -> bool:
    if isinstance(value, dict | tuple):
        return all(map(_is_zero, value.values() if isinstance(value, dict) else value))
    return not np.any(value)
