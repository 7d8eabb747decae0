"""Says what a run has lost since it last trained, in steps."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from repertory.extend.interface import Buffer
from repertory.v1.replay_pb2 import OpenRunResponse
from repertory_learner.training import Training

_TAIL_BYTES = 2**16


def lost_experience(training: Training, opened: Mapping[int, OpenRunResponse]) -> Iterator[str]:
    """For each new epoch, before the counters follow the shards' answers."""
    counters = training.counters
    if not isinstance(training.plan.table, Buffer):
        return
    counted = counters.next_reports(len(opened))
    lacks_blocks = any(answer.next_report < counted[shard] for shard, answer in opened.items())
    unstored = counters.env_steps - sum(answer.acknowledged_steps for answer in opened.values())
    lost = unstored - counters.unstored_steps
    counters.unstored_steps = unstored
    is_explained = any(answer.redis_failure for answer in opened.values())
    if lacks_blocks and lost > 0 and not is_explained:
        yield (
            f"The replay buffer has lost the last {lost:,} of the run's {counters.env_steps:,} "
            "steps. What was learned from them is kept."
        )


def lost_training(env_steps: int, metrics: Path) -> Iterator[str]:
    """For a learner's start. After a kill, the log reaches further than the checkpoint."""
    if (logged := _last_step_in(metrics)) > env_steps:
        yield (
            f"The run had reached step {logged:,}, and goes on from its checkpoint of step "
            f"{env_steps:,}. The training of {logged - env_steps:,} steps is lost."
        )


def _last_step_in(metrics: Path) -> int:
    with suppress(OSError), metrics.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        for line in reversed(file.readlines()):
            with suppress(ValueError, KeyError, TypeError):  # A kill may have cut it short.
                return int(json.loads(line)["env_steps"])
    return 0
