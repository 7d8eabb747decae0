"""The settings, defaults and replay buffer that families of algorithms share.

docs/algorithms.md says what each key means.
"""

import math
from typing import Annotated, Any, Literal

from gymnasium.spaces import Box

from repertory.config.schema import Config
from repertory.config.types import AnyCase, Fraction, NonNegative, Positive, Size, Whole
from repertory.errors import InputError
from repertory.experience.rows import Window
from repertory.extend.interface import Buffer, Settings
from repertory.networks.cnn import images
from repertory.spaces.agent import Spaces

Schedule = Annotated[Literal["constant", "linear", "multiplicative"], AnyCase]

_IMAGE_FETCH = {"batch_size": 64, "updates_per_fetch": 4}


class GradientSettings(Settings):
    learning_rate: Positive = 1e-3
    schedule: Schedule = "constant"
    decay: Fraction = 0.9999
    max_gradient_norm: Positive | None = None


class OnPolicySettings(GradientSettings):
    max_gradient_norm: Positive | None = 0.5
    value_weight: NonNegative = 0.5
    entropy_weight: NonNegative = 0.0
    initial_deviation: Positive = 0.6


class OffPolicySettings(GradientSettings):
    batch_size: Size = 256
    updates_per_step: Positive = 1.0
    updates_per_fetch: Size = 32
    warmup_steps: Whole = 5_000
    n_step: Size = 1
    sequence_length: Size = 16
    burn_in: Whole = 8
    random_shift: Whole = 0


class ContinuousSettings(OffPolicySettings):
    critic_learning_rate: Positive | None = None
    critic_weight_decay: NonNegative = 0.0
    random_first_steps: Whole = 0
    tau: Fraction = 0.005


class NoiseSettings(ContinuousSettings):
    noise: Annotated[Literal["gaussian", "ornstein-uhlenbeck"], AnyCase] = "gaussian"
    exploration_noise: NonNegative = 0.1
    noise_reversion: Fraction = 0.15


def has_images(spaces: Spaces) -> bool:
    return bool(images(spaces))


def observation_size(spaces: Spaces) -> int:
    return sum(math.prod(leaf.field.shape) for leaf in spaces.leaves)


def initial_deviation(size: int) -> float:
    """For a continuous action of `size` elements, whose noise is at most that of three."""
    return round(0.6 * math.sqrt(min(3 / size, 1)), 2)


def on_policy_defaults(config: Config, spaces: Spaces) -> dict[str, Any]:
    # A policy that has collapsed onto its first bonuses finds no others.
    for_choices = 0.05 if config.curiosity else 0.01
    entropy_weight = 0.0 if isinstance(spaces.action, Box) else for_choices
    return {
        "algo": {"schedule": "linear", "entropy_weight": entropy_weight},
        "normalize": {"observations": True, "rewards": True},
    }


def off_policy_defaults(config: Config, spaces: Spaces) -> dict[str, Any]:
    values: dict[str, Any] = {
        "steps": 200_000,
        "algo": {},
        "network": {"hidden": [128, 128], "activation": "relu"},
        "normalize": {"observations": True},
        "collect": {"streams": 4, "block_length": 64},
        "evaluation": {"every": 5_000},
    }
    # Or values run away at actions that the data lacks (Ball et al. 2023).
    if config.demonstrations or config.replay.hindsight:
        values["network"]["critic_head"] = "normalized"
    if config.replay.hindsight:  # Goals come from within a block, and are rarely far away.
        values["collect"]["block_length"], values["algo"]["gamma"] = 256, 0.95
    if config.network.memory:
        values["algo"] |= {"updates_per_step": 0.125, "updates_per_fetch": 8}
    if images(spaces):
        values["algo"] |= {"learning_rate": 3e-4, "updates_per_step": 0.125, **_IMAGE_FETCH}
        if config.network.memory:
            values["algo"]["batch_size"] = 128
    return values


def offline_defaults(config: Config, spaces: Spaces) -> dict[str, Any]:
    smaller = _IMAGE_FETCH if images(spaces) else {}
    return {
        "steps": 50_000,
        "algo": {"schedule": "linear", "warmup_steps": 0, **smaller},
        "network": {"hidden": [128, 128], "activation": "relu"},
        "normalize": {"observations": True},
        "evaluation": {"every": 5_000},
    }


def replay_buffer(settings: OffPolicySettings, config: Config) -> Buffer:
    """Single transitions, or for a memory sequences with a burn-in (Kapturowski et al. 2019)."""
    window = Window(length=1, lookahead=settings.n_step)
    if config.network.memory:
        length = settings.sequence_length
        window = Window(length, settings.burn_in, settings.n_step, stride=length)
        if config.collect.block_length % length:
            raise InputError(
                f"algo.sequence_length is {length}, which does not divide collect.block_length, "
                f"{config.collect.block_length}. Change one of them."
            )
    windows = max(settings.batch_size // window.length, 1)
    if windows % config.replay.shards:
        raise InputError(
            f"algo.batch_size makes {windows} windows, which the {config.replay.shards} of "
            "replay.shards cannot share equally. Change one of them."
        )
    return Buffer(
        window=window,
        windows=windows * settings.updates_per_fetch,
        ratio=windows * window.length * settings.updates_per_step,
        warmup_steps=settings.warmup_steps,
    )
