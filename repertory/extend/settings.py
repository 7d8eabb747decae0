"""The settings, defaults and table of algorithms that learn from a buffer."""

from typing import Any

from repertory.config.schema import Config
from repertory.config.types import Positive, Size, Whole
from repertory.errors import InputError
from repertory.experience.rows import Window
from repertory.extend.interface import Buffer, GradientSettings
from repertory.networks.cnn import images
from repertory.spaces.agent import Spaces


class OffPolicySettings(GradientSettings):
    batch_size: Size = 256
    updates_per_step: Positive = 1.0
    updates_per_fetch: Size = 32
    warmup_steps: Whole = 5_000
    n_step: Size = 1
    sequence_length: Size = 16
    burn_in: Whole = 8


def off_policy_defaults(config: Config, spaces: Spaces) -> dict[str, Any]:
    values: dict[str, Any] = {
        "steps": 200_000,
        "algo": {},
        "network": {"hidden": [128, 128], "activation": "relu"},
        "normalize": {"observations": True},
        "collect": {"streams": 4, "block_length": 64},
        "evaluation": {"every": 5_000},
    }
    if config.network.lstm:
        values["algo"] |= {"updates_per_step": 0.125, "updates_per_fetch": 8}
    if images(spaces):
        values["algo"] |= {"learning_rate": 3e-4, "updates_per_step": 0.125, "updates_per_fetch": 4}
        values["algo"]["batch_size"] = 128 if config.network.lstm else 64
    return values


def buffer(settings: OffPolicySettings, config: Config) -> Buffer:
    """Single transitions, or for an LSTM sequences with a burn-in (Kapturowski et al. 2019)."""
    window = Window(length=1, lookahead=settings.n_step)
    if config.network.lstm:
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
