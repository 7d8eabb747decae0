"""What a run tells the program that started it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path

from repertory.config.measures import INFO, RETURN, SUCCESS_RATE
from repertory.config.schema import LONGEST_EPISODE
from repertory.runs.folder import RunFolder
from repertory.v1.replay_pb2 import GetStatusResponse

_LITTLE_DELAY = 0.1


@dataclass(frozen=True, kw_only=True)
class Progress:
    """A run that is training, as of one moment."""

    env_steps: int
    episodes: int
    updates: int
    """Gradient steps."""
    steps_per_second: float
    fraction: float
    """Of the budget that is nearest to being spent."""
    seconds_left: float | None
    mean_return: float | None
    """Of the last training episodes."""
    evaluation_return: float | None
    actors: int
    bottleneck: str
    """The stage that limits the speed: `actors`, `replay` or `learner`."""
    steps_taken: int = 0
    """Also those that are on their way to the learner, and not yet in `env_steps`."""
    cut_episodes: int = 0
    """How many episodes of the latest evaluation were cut at `evaluation.max_episode_steps`."""
    failed_episodes: int = 0
    """Likewise, how many failed."""
    returns: dict[str, float] = field(default_factory=dict)
    """In a game, like `mean_return` for each named team and each agent. In evolution, the
    latest generation's `best`, `mean` and `worst`."""
    success_rate: float | None = None
    info: dict[str, float] = field(default_factory=dict)
    """These two are of the last training episodes, at their last steps."""
    evaluation_success_rate: float | None = None
    evaluation_info: dict[str, float] = field(default_factory=dict)
    diagnostics: dict[str, float] = field(default_factory=dict)
    """Losses and the like, as last logged."""
    stage: int = 0
    """Of the curriculum, from 1. It is 0 without one."""


def copies_set_the_pace(status: GetStatusResponse) -> bool:
    """They hardly wait for their actors, and so would be no faster with more of those."""
    delays = [actor.delay_share for actor in status.actors]
    return 0 < max(delays, default=0) < _LITTLE_DELAY


def progress_in(status: GetStatusResponse) -> Progress:
    progress = status.progress

    def optional(name: str) -> float | None:
        return getattr(progress, name) if progress.HasField(name) else None  # type: ignore[arg-type]

    def info(measures: Mapping[str, float]) -> dict[str, float]:
        return {k.removeprefix(INFO): measures[k] for k in sorted(measures) if k.startswith(INFO)}

    return Progress(
        env_steps=progress.env_steps,
        episodes=progress.episodes,
        updates=progress.updates,
        steps_per_second=progress.steps_per_second or status.steps_taken_per_second,
        fraction=progress.fraction,
        seconds_left=optional("seconds_left"),
        mean_return=optional("mean_return"),
        evaluation_return=optional("evaluation_return"),
        actors=len(status.actors),
        bottleneck=status.bottleneck,
        steps_taken=max(status.steps_taken, progress.env_steps),
        cut_episodes=progress.cut_episodes,
        failed_episodes=progress.failed_episodes,
        returns={part.name: part.value for part in progress.returns},
        success_rate=progress.measures.get(SUCCESS_RATE),
        info=info(progress.measures),
        evaluation_success_rate=progress.evaluation_measures.get(SUCCESS_RATE),
        evaluation_info=info(progress.evaluation_measures),
        diagnostics=dict(progress.diagnostics),
        stage=progress.stage,
    )


@dataclass(frozen=True, kw_only=True)
class Run:
    """A run that has stopped."""

    path: Path | str
    """Its folder, or as a string its URL."""
    status: str
    """`finished`, `stopped` (by a client), `untrained`, `interrupted` or `failed`."""
    reason: str | None = None
    """The key that ended it: `steps`, `episodes`, `target_return`, `patience` and so on."""
    env_steps: int
    episodes: int
    updates: int
    wall_seconds: float
    best_return: float | None = None
    """The mean return of the episodes that `scored_on` names. What follows is of those too."""
    scored_on: str | None = None
    """`fresh` ones of the best checkpoint, or without evaluations the last of `training`."""
    scored_episodes: int | None = None
    ci95: float | None = None
    """Half the width of the mean return's 95% interval."""
    cut_episodes: int = 0
    """How many were cut at `evaluation.max_episode_steps`."""
    failed_episodes: int = 0
    success_rate: float | None = None
    info: dict[str, float] = field(default_factory=dict)
    agents: dict[str, float] = field(default_factory=dict)
    measure: str = RETURN
    """The run's `evaluation.measure`."""
    intervals: dict[str, float | None] = field(default_factory=dict)
    """Like `ci95`, for each measure."""
    unpriced_failures: int = 0
    """Without `env.failure_reward`, the episodes that failed in evaluations, or else training."""


def cut_warning(cut: int, episodes: int, limit: int | None) -> str:
    return (
        f"{cut:,} of {episodes:,} episodes had not ended after {limit or LONGEST_EPISODE:,} steps, "
        "and were cut and scored on those. Raise evaluation.max_episode_steps, or end episodes "
        "with env.max_episode_steps."
    )


def run_in(folder: RunFolder) -> Run:
    summary = folder.summary
    assert summary is not None
    known = {key.name: summary[key.name] for key in fields(Run) if key.name in summary}
    return Run(path=folder.location, **known)
