"""A registration that brings wrappers of its own."""

import gymnasium
import numpy as np
from gymnasium.envs.registration import WrapperSpec

gymnasium.register(
    "GentlePendulum-v0",
    "gymnasium.envs.classic_control:PendulumEnv",
    max_episode_steps=5,
    additional_wrappers=(
        WrapperSpec(
            "RescaleAction",
            "gymnasium.wrappers:RescaleAction",
            {"min_action": np.float32([0]), "max_action": np.float32([1])},
        ),
    ),
)
