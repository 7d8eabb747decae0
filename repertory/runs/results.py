"""What a run tells the program that started it."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from repertory.config.measures import RETURN, SUCCESS_RATE, grouped
from repertory.config.schema import LONGEST_EPISODE
from repertory.runs.folder import RunFolder
from repertory.v1.replay_pb2 import GetStatusResponse

_LITTLE_DELAY = 0.1


@dataclass(frozen=True, kw_only=True)
class Progress:
    """A run that is training, as of one moment."""

    env_steps: int
    """The environment steps that have reached the learner."""
    episodes: int
    updates: int
    """Gradient steps."""
    steps_per_second: float
    fraction: float
    """The share, from 0 to 1, of the budget that is nearest to being spent."""
    seconds_left: float | None
    mean_return: float | None
    """The mean return of the last training episodes, with exploration."""
    evaluation_return: float | None
    """The mean return of the latest evaluation. It is None without evaluations."""
    actors: int
    bottleneck: str
    """The stage that limits the speed: `actors`, `devices`, `network`, `replay` or `learner`."""
    steps_taken: int = 0
    """`env_steps`, and also the steps that are still on their way to the learner."""
    cut_episodes: int = 0
    """How many episodes of the latest evaluation were cut at `evaluation.max_episode_steps`."""
    failed_episodes: int = 0
    """How many episodes of the latest evaluation the environment failed in."""
    returns: dict[str, float] = field(default_factory=dict)
    """In a game, `mean_return` for each named team and each agent. In evolution, the latest
    generation's `best`, `mean` and `worst`."""
    success_rate: float | None = None
    """The share of the last training episodes that ended with a true `info["is_success"]`."""
    info: dict[str, float] = field(default_factory=dict)
    """The mean of each number in `info`, at the ends of the last training episodes."""
    measures: dict[str, float] = field(default_factory=dict)
    """Those by their names as measures, and any such as `info_sum/KEY` that the config names."""
    evaluation_success_rate: float | None = None
    evaluation_info: dict[str, float] = field(default_factory=dict)
    evaluation_measures: dict[str, float] = field(default_factory=dict)
    """Every measure of the latest evaluation by name, but for the return."""
    controller_measures: dict[str, float] = field(default_factory=dict)
    """The controller's `return` and other measures, on the episodes of that evaluation."""
    diagnostics: dict[str, float] = field(default_factory=dict)
    """Losses and other diagnostics by name, as they were last logged."""
    stage: int = 0
    """The curriculum's stage, from 1. It is 0 without a curriculum."""
    spare_updates: int = 0
    """Those of `updates` that the learner made only because it had time to spare."""
    updates_per_step: float | None = None
    """With a replay buffer, the gradient steps so far for each step after the warm-up."""


def copies_set_the_pace(status: GetStatusResponse) -> bool:
    """Whether the copies hardly wait for their actors, and would be no faster with more."""
    delays = [actor.delay_share for actor in status.actors]
    return 0 < max(delays, default=0) < _LITTLE_DELAY


def progress_in(status: GetStatusResponse) -> Progress:
    progress = status.progress
    has_devices = any(actor.devices for actor in status.actors)

    def optional(name: str) -> float | None:
        return getattr(progress, name) if progress.HasField(name) else None  # type: ignore[arg-type]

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
        bottleneck="devices"
        if has_devices and status.bottleneck == "actors"
        else status.bottleneck,
        steps_taken=max(status.steps_taken, progress.env_steps),
        cut_episodes=progress.cut_episodes,
        failed_episodes=progress.failed_episodes,
        returns={part.name: part.value for part in progress.returns},
        success_rate=progress.measures.get(SUCCESS_RATE),
        info=grouped(dict(progress.measures))["info"],
        measures=dict(progress.measures),
        evaluation_success_rate=progress.evaluation_measures.get(SUCCESS_RATE),
        evaluation_info=grouped(dict(progress.evaluation_measures))["info"],
        evaluation_measures=dict(progress.evaluation_measures),
        controller_measures=dict(progress.controller_measures),
        diagnostics=dict(progress.diagnostics),
        stage=progress.stage,
        spare_updates=progress.spare_updates,
        updates_per_step=optional("updates_per_step"),
    )


@dataclass(frozen=True, kw_only=True)
class Run:
    """A run that has stopped. Its scores are all of the episodes that `scored_on` names."""

    path: Path | str
    """The run's folder as a Path, or its URL as a string."""
    status: str
    """`finished`, `stopped` (by a client), `untrained`, `interrupted` or `failed`."""
    reason: str | None = None
    """The key that ended it: `steps`, `episodes`, `target_return`, `patience` and so on."""
    env_steps: int
    episodes: int
    updates: int
    wall_seconds: float
    spare_updates: int = 0
    """Those of `updates` that the learner made only because it had time to spare."""
    updates_per_step: float | None = None
    """With a replay buffer, the gradient steps that it made for each step after the warm-up."""
    best_return: float | None = None
    """The mean return, or None if the run has no score."""
    scored_on: str | None = None
    """`fresh` episodes of the best checkpoint, or without evaluations the last of `training`."""
    scored_episodes: int | None = None
    ci95: float | None = None
    """Half the width of the mean return's 95% interval."""
    cut_episodes: int = 0
    """How many of the scored episodes had not ended at `evaluation.max_episode_steps`."""
    failed_episodes: int = 0
    corrected_share: float | None = None
    """The share of their steps that an operator or a safety filter corrected. It is None in a run
    without corrections."""
    unaided_episodes: int | None = None
    """In such a run, how many of the scored episodes had no correction."""
    unaided_return: float | None = None
    """The mean return of those."""
    success_rate: float | None = None
    info: dict[str, float] = field(default_factory=dict)
    """The mean of each number in `info` at the episodes' last steps."""
    info_sum: dict[str, float] = field(default_factory=dict)
    """The mean over the episodes of each number's sum over their steps."""
    info_mean: dict[str, float] = field(default_factory=dict)
    """The same for its mean over their steps."""
    info_max: dict[str, float] = field(default_factory=dict)
    """The same for its maximum."""
    limits: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each key of `constraints`, its `limit`, its `mean` and `ci95`, and if it is `kept`."""
    agents: dict[str, float] = field(default_factory=dict)
    """In a game, each agent's mean return."""
    measure: str = RETURN
    """The run's `evaluation.measure`."""
    intervals: dict[str, float | None] = field(default_factory=dict)
    """Half the width of each measure's 95% interval."""
    controller: dict[str, Any] = field(default_factory=dict)
    """The controller's `mean_return`, `info_sum` and so on, on the same episodes."""
    against_controller: dict[str, dict[str, float | None]] = field(default_factory=dict)
    """For each measure, the `mean` and `ci95` of the policy's value less the controller's."""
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
