"""Scores a checkpoint in this process, on seeds that its run never saw."""

import math
import statistics
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from repertory.checkpoint import Checkpoint
from repertory.config.schema import EnvConfig
from repertory.envs.copies import make_copies, require_spaces
from repertory.envs.factory import EnvFactory
from repertory.envs.play import MAX_WAVE, finish, play
from repertory.errors import InputError
from repertory.policy import acting_from
from repertory.seeds import HELD_OUT_LIMIT


def evaluate(
    checkpoint: Path, episodes: int, seed: int, env: EnvConfig | None = None
) -> tuple[dict[str, Any], list[str]]:
    """The scores, and the faults that the environment got over. `env` replaces the saved one."""
    if not 0 <= seed <= HELD_OUT_LIMIT - episodes:
        raise InputError(
            f"--seed must be from 0 to {HELD_OUT_LIMIT - episodes:,}: training uses higher ones."
        )
    torch.set_num_threads(1)
    plan, acting = acting_from(Checkpoint.load(checkpoint))
    config, env = plan.config, env or plan.config.env
    count = min(episodes, config.collect.streams, MAX_WAVE)
    with closing(make_copies(EnvFactory(env), 0, count)) as copies:
        require_spaces(copies, plan.spaces, env.id)
        seeds = range(seed, seed + episodes)
        scores = finish(play(copies, acting.exploit, seeds, config.evaluation.max_episode_steps))
    spread = statistics.stdev(scores.returns) if episodes > 1 else 0.0
    return {
        "mean_return": statistics.fmean(scores.returns),
        "ci95": 1.96 * spread / math.sqrt(episodes),
        "episodes": episodes,
        "mean_length": statistics.fmean(scores.lengths),
        "returns": scores.returns,
    }, copies.faults.drain()
