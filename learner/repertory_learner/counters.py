"""What a run has counted so far. Each field is a key of a checkpoint's `counters`."""

import statistics
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from repertory.config.measures import help_in
from repertory.experience.reports import corrected_in
from repertory.v1.experience_pb2 import Report
from repertory_learner import measures

_LATEST_STEPS, _LATEST_SHARE = 1_000, 0.05
"""The latest steps are so many, or this share of all if that is more."""


@dataclass
class Counters:
    env_steps: int = 0
    episodes: int = 0
    updates: int = 0
    spare_updates: int = 0
    """Those of `updates` that were made only because the learner had time to spare."""
    first_update_at: int | None = None
    """In environment steps."""
    wall_seconds: float = 0.0
    version: int = 0
    next_report: int = 0
    further_next_reports: dict[str, int] = field(default_factory=dict)
    """Likewise for each shard after the first, by its number."""
    evaluated_at: int = 0
    """In environment steps."""
    max_policy_lag: int = 0
    dropped_blocks: int = 0
    unstored_steps: int = 0
    """Those of `env_steps` that the replay buffer never had or has lost, as of this epoch."""
    checks_without_gain: int = 0
    score_at_last_gain: float | None = None
    gain_measure: str = "return"
    """What that is of. A minus says that less is better."""
    recent_returns: list[float] = field(default_factory=list)
    recent_agent_returns: list[float] = field(default_factory=list)
    """In a game, [episodes, agents] as one list."""
    recent_lengths: list[int] = field(default_factory=list)
    recent_corrected: list[int] = field(default_factory=list)
    """The corrected steps in each. These two lists end with the same episode as the returns."""
    corrected_steps: int = 0
    latest_corrected_share: float = 0.0
    """A moving average over the steps."""
    recent_blocks: measures.Blocks = field(default_factory=list)
    stage: int = 0
    """Of the curriculum, from 0."""
    stage_began_at: int = 0
    stage_blocks: measures.Blocks = field(default_factory=list)
    set_by_hand: dict[str, Any] = field(default_factory=dict)
    attributes_version: int = 0

    def next_reports(self, shards: int) -> list[int]:
        further = (self.further_next_reports.get(str(shard), 0) for shard in range(1, shards))
        return [self.next_report, *further]

    def expect(self, shard: int, position: int) -> None:
        if shard:
            self.further_next_reports[str(shard)] = position
        else:
            self.next_report = position

    @property
    def mean_return(self) -> float | None:
        return statistics.fmean(self.recent_returns) if self.recent_returns else None

    @property
    def recent_help(self) -> dict[str, float]:
        """What a score of the recent episodes says of corrections, if the run has had any."""
        # A resumed checkpoint may have brought returns without lengths, or the reverse.
        count = min(len(self.recent_returns), len(self.recent_lengths))
        if not (self.corrected_steps and count):
            return {}
        last = slice(-count, None)
        return help_in(
            self.recent_returns[last], self.recent_lengths[last], self.recent_corrected[last]
        )

    def remember_episodes(self, report: Report, kept: int, measured: Collection[str]) -> None:
        self.recent_returns += report.episodes.returns
        self.recent_agent_returns += report.episodes.agent_returns
        self.recent_lengths += report.episodes.lengths
        self.recent_corrected += corrected_in(report.episodes)
        if report.totals or self.recent_blocks:
            measures.remember(self.recent_blocks, report, kept, measured)

    def keep_recent_episodes(self, kept: int, agents: int) -> None:
        del self.recent_returns[:-kept]
        del self.recent_agent_returns[: -kept * agents]
        del self.recent_lengths[:-kept]
        del self.recent_corrected[:-kept]

    def forget_recent_episodes(self) -> None:
        self.recent_returns.clear()
        self.recent_agent_returns.clear()
        self.recent_lengths.clear()
        self.recent_corrected.clear()
        self.recent_blocks.clear()

    def count_help(self, report: Report) -> None:
        """Call it once the report's steps have been counted."""
        self.corrected_steps += report.corrected_steps
        if self.corrected_steps and report.steps:
            span = max(_LATEST_SHARE * self.env_steps, min(_LATEST_STEPS, self.env_steps))
            weight = min(report.steps / span, 1)
            share = report.corrected_steps / report.steps
            self.latest_corrected_share += weight * (share - self.latest_corrected_share)
