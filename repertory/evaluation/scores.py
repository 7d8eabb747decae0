"""The one way in which a policy is scored: in training, `evaluate`, `compare` and sweeps."""

from __future__ import annotations

import statistics
import sys
from collections.abc import Collection, Generator, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from repertory.config.limits import LIMITS, limits_in
from repertory.config.measures import (
    INFO,
    INFO_SUM,
    LARGEST_CORRECTION,
    NOT_FINITE,
    OVER_EPISODES,
    RETURN,
    SUCCESS_KEY,
    SUCCESS_RATE,
    empty_sums,
    gaps_in,
    grouped,
    help_in,
    reported,
)
from repertory.config.schema import LONGEST_EPISODE, Config
from repertory.envs.step.copies import Copies
from repertory.evaluation.intervals import ci95
from repertory.evaluation.play import EpisodeRecorder, Player, Scores, play
from repertory.experience.reports import corrected_in
from repertory.experience.rows import Array
from repertory.v1.run_pb2 import JobResult

if TYPE_CHECKING:
    from repertory.agent.plan import Plan


def score(
    plan: Plan,
    player: Player,
    copies: Copies,
    seeds: Sequence[int],
    config: Config,
    recorder: EpisodeRecorder | None = None,
) -> Generator[Array | None, None, Scores]:
    """Plays an episode from each seed, and yields as `play` does. `config` made the copies."""
    scores = yield from play(copies, player, seeds, step_limit(config, copies), recorder)
    return plan.scored(scores)


def step_limit(config: Config, copies: Copies) -> int:
    """Returns the most steps of an episode. By default, only one that might never end is cut."""
    usual = sys.maxsize if copies.faults.factory.limits_episodes else LONGEST_EPISODE
    return config.evaluation.max_episode_steps or usual


def result_of(plan: Plan, scores: Scores) -> dict[str, Any]:
    """Returns the object that `evaluate --json` prints."""
    each = episode_values(scores, plan.config.named_measures)
    values = {name: list(own.values()) for name, own in each.items()}
    means = {
        name: statistics.fmean(values[name]) for name in values if name.startswith(OVER_EPISODES)
    }
    measures = grouped(means) | reported(scores.info_totals, len(scores.returns))
    intervals = {name: ci95(own) for name, own in values.items()}
    parts = plan.summed_up([value for agents in scores.agents for value in agents])
    team_sum = {"team_sum": sum(parts["agents"].values())} if parts else {}
    result: dict[str, Any] = {
        "mean_return": statistics.fmean(scores.returns),
        "ci95": intervals[RETURN],
        "episodes": len(scores.returns),
        "mean_length": statistics.fmean(scores.lengths),
        "cut_episodes": sum(scores.at_limit),
        "failed_episodes": sum(scores.failed),
        "returns": scores.returns,
        **measures,
        "intervals": intervals,
        **parts,
        **team_sum,
    }
    if any(scores.corrected):
        result |= help_in(scores.returns, scores.lengths, scores.corrected)
        result[LARGEST_CORRECTION] = sum(scores.largest_corrections) / len(scores.returns)
    result |= limits_in(result, plan.config.constraints)
    for key, limit in result.get(LIMITS, {}).items():
        is_reported = any(INFO_SUM + key in figures for figures in scores.figures)
        if not (is_reported or "not_finite" in limit):
            limit["unreported"] = True
    return result


def as_message(scores: Scores) -> JobResult:
    result = JobResult()
    result.episodes.returns.extend(scores.returns)
    result.episodes.lengths.extend(scores.lengths)
    if any(scores.corrected):
        result.episodes.corrected_steps.extend(scores.corrected)
        result.episodes.largest_corrections.extend(scores.largest_corrections)
    result.episodes.agent_returns.extend(value for agents in scores.agents for value in agents)
    for is_cut, has_failed, info in zip(scores.at_limit, scores.failed, scores.infos, strict=True):
        end = result.ends.add(cut=is_cut, failed=has_failed)
        for name, (total, count) in info.items():
            end.info[name].sum, end.info[name].count = total, int(count)
    for end, figures in zip(result.ends, scores.figures, strict=False):
        end.figures.update(figures)
    return result


def scores_in(results: Iterable[JobResult]) -> Scores:
    scores = Scores()
    for result in results:
        episodes = result.episodes
        scores.returns += episodes.returns
        scores.lengths += episodes.lengths
        scores.corrected += corrected_in(episodes)
        scores.largest_corrections += episodes.largest_corrections or [0] * len(episodes.returns)
        scores.agents += by_episode(episodes.agent_returns, len(episodes.returns))
        for end in result.ends:
            scores.at_limit.append(end.cut)
            scores.failed.append(end.failed)
            scores.figures.append(dict(end.figures))
            scores.infos.append({name: [x.sum, x.count] for name, x in sorted(end.info.items())})
    return scores


def by_episode(agent_returns: Sequence[float], episodes: int) -> list[list[float]]:
    """Reshapes a flat list of returns to [episodes, agents]."""
    agents = len(agent_returns) // max(episodes, 1)
    return [list(agent_returns[i * agents : (i + 1) * agents]) for i in range(episodes)]


def episode_values(scores: Scores, named: Collection[str] = ()) -> dict[str, dict[int, float]]:
    """Returns each measure's value in every episode that has one, by the episode's number.

    An episode that says nothing of success was none, and a key that it never reports sums to 0.
    That holds for the `named` sums even if no episode reports them. Only of those does it count the
    steps that were left out for being NaN or infinite.
    """
    gaps = gaps_in(named)

    def is_wanted(name: str) -> bool:
        return name in gaps or not name.partition("/")[2].startswith(NOT_FINITE)

    wanted = [{name: x for name, x in own.items() if is_wanted(name)} for own in scores.figures]
    absent = empty_sums([*named, *(name for figures in wanted for name in figures)])
    if any(SUCCESS_KEY in info for info in scores.infos):
        absent[SUCCESS_RATE] = 0.0
    values = {RETURN: dict(enumerate(scores.returns))}
    values |= {name: dict.fromkeys(values[RETURN], zero) for name, zero in absent.items()}
    for episode, info in enumerate(scores.infos):
        for key, (total, count) in info.items():
            values.setdefault(INFO + key, {})[episode] = total / count
            if key == SUCCESS_KEY:
                values[SUCCESS_RATE][episode] = total / count
    for episode, figures in enumerate(wanted):
        for name, value in figures.items():
            values.setdefault(name, {})[episode] = value
    return values
