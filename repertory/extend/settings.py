"""The settings, defaults and replay buffer that families of algorithms share."""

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
    """The settings of every algorithm that learns by gradient steps."""

    learning_rate: Positive = 1e-3
    """Adam's learning rate."""
    schedule: Schedule = "constant"
    """How learning rates fall: not at all, linearly to 0 over the budget, or by `decay`."""
    decay: Fraction = 0.9999
    """With the `multiplicative` schedule, the factor on the learning rate for each gradient
    step."""
    max_gradient_norm: Positive | None = None
    """Clips the gradient's norm."""


class OnPolicySettings(GradientSettings):
    """The settings of actor-critics that train on fresh rollouts."""

    max_gradient_norm: Positive | None = 0.5
    """Clips the gradient's norm."""
    value_weight: NonNegative = 0.5
    """The weight of the critic's squared error in the loss."""
    entropy_weight: NonNegative = 0.0
    """The weight of the entropy bonus in the loss."""
    initial_deviation: Positive = 0.6
    """The first standard deviation of continuous actions in [-1, 1]. It is then learned."""


class OffPolicySettings(GradientSettings):
    """The settings of algorithms that train from a replay buffer."""

    batch_size: Size = 256
    """Rows in a gradient step."""
    updates_per_step: Positive = 1.0
    """Gradient steps for each environment step after the warm-up."""
    max_updates_per_step: Positive | None = None
    """A learner that would idle takes more, up to this many in all. With none it takes no more,
    which is the default if you set `algo.updates_per_step`."""
    updates_per_fetch: Size = 32
    """Gradient steps on each fetch from the buffer, after which actors get new weights."""
    warmup_steps: Whole = 5_000
    """Steps with uniformly random actions before the first update."""
    n_step: Size = 1
    """The length of n-step returns, which have no off-policy correction."""
    sequence_length: Size = 16
    """Rows in a recurrent network's training sequences. It must divide `collect.block_length`."""
    burn_in: Whole = 8
    """Rows before each such sequence that only refresh the stored recurrent state."""
    random_shift: Whole = 0
    """Moves each sampled image by up to this many pixels each way, as DrQ does with 4."""


class ContinuousSettings(OffPolicySettings):
    """The settings of off-policy actor-critics for continuous actions."""

    critic_learning_rate: Positive | None = None
    """The critics' learning rate, where it should differ from the policy's."""
    policy_warmup_updates: Whole = 0
    """Gradient steps over which the policy's learning rate rises from 0, so that it does not follow
    critics that know nothing yet."""
    critic_weight_decay: NonNegative = 0.0
    """An L2 penalty on the critics' weights."""
    random_first_steps: Whole = 0
    """Steps with uniformly random actions at the start of every training episode."""
    tau: Fraction = 0.005
    """Polyak averaging of the target networks: target = (1 - tau) target + tau online."""


class NoiseSettings(ContinuousSettings):
    """The settings of deterministic policies that explore by adding noise."""

    noise: Annotated[Literal["gaussian", "ornstein-uhlenbeck"], AnyCase] = "gaussian"
    """The kind of exploration noise. Ornstein-Uhlenbeck noise starts each episode at 0."""
    exploration_noise: NonNegative = 0.1
    """The standard deviation of the noise that is drawn at each step, for actions in [-1, 1]."""
    noise_reversion: Fraction = 0.15
    """The share of Ornstein-Uhlenbeck noise that decays at each step (theta)."""


def has_images(spaces: Spaces) -> bool:
    """Whether any part of the observation is an image."""
    return bool(images(spaces))


def observation_size(spaces: Spaces) -> int:
    """The number of elements in an observation, over all its parts."""
    return sum(math.prod(leaf.field.shape) for leaf in spaces.leaves)


def initial_deviation(size: int) -> float:
    """A standard deviation at which `size` action elements have at most the noise of three."""
    return round(0.6 * math.sqrt(min(3 / size, 1)), 2)


def on_policy_defaults(config: Config, spaces: Spaces) -> dict[str, Any]:
    """The defaults that on-policy algorithms share, as nested config keys."""
    # A policy that has collapsed onto its first bonuses finds no others.
    for_discrete = 0.05 if config.curiosity else 0.01
    entropy_weight = 0.0 if isinstance(spaces.action, Box) else for_discrete
    return {
        "algo": {"schedule": "linear", "entropy_weight": entropy_weight},
        "normalize": {"observations": True, "rewards": True},
    }


def off_policy_defaults(config: Config, spaces: Spaces) -> dict[str, Any]:
    """The defaults that off-policy algorithms share, as nested config keys."""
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
    if config.replay.hindsight:  # Goals come from within a block, and most are near.
        values["collect"]["block_length"], values["algo"]["gamma"] = 256, 0.95
    if config.network.memory:
        values["algo"] |= {"updates_per_step": 0.125, "updates_per_fetch": 8}
    if images(spaces):
        values["algo"] |= {"learning_rate": 3e-4, "updates_per_step": 0.125, **_IMAGE_FETCH}
        if config.network.memory:
            values["algo"]["batch_size"] = 128
    return values


def offline_defaults(config: Config, spaces: Spaces) -> dict[str, Any]:
    """The defaults that offline algorithms share, as nested config keys."""
    smaller = _IMAGE_FETCH if images(spaces) else {}
    return {
        "steps": 50_000,
        "algo": {"schedule": "linear", "warmup_steps": 0, **smaller},
        "network": {"hidden": [128, 128], "activation": "relu"},
        "normalize": {"observations": True},
        "evaluation": {"every": 5_000},
    }


def replay_buffer(settings: OffPolicySettings, config: Config) -> Buffer:
    """A buffer of transitions, or for a recurrent network of sequences with a burn-in (R2D2)."""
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
    rows, most = windows * window.length, settings.max_updates_per_step
    return Buffer(
        window=window,
        windows=windows * settings.updates_per_fetch,
        ratio=rows * settings.updates_per_step,
        max_ratio=rows * most if most else None,
        warmup_steps=settings.warmup_steps,
        shortest_block=_shortest_block(config),
    )


def _shortest_block(config: Config) -> int:
    if config.replay.hindsight:  # Goals come from within a block.
        return 64
    return 8 if config.replay.compressed else 1  # Each compressed block takes a key in Redis.
