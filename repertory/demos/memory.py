"""Makes CartPole partially observable, so that it needs a recurrent network."""

from typing import Any

import gymnasium
from gymnasium.spaces import Box
from gymnasium.wrappers import TransformObservation


def without_velocities(env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
    """Leaves the cart's position and the pole's angle."""
    space = env.observation_space
    assert isinstance(space, Box)
    return TransformObservation(env, lambda full: full[::2], Box(space.low[::2], space.high[::2]))
