"""The one way in which a policy is scored: in training, `evaluate`, `compare` and sweeps."""

from __future__ import annotations

import statistics
import sys
from collections.abc import Generator, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from repertory.config.measures import INFO, RETURN, SUCCESS_KEY, SUCCESS_RATE, reported
from repertory.config.schema import LONGEST_EPISODE, Config
from repertory.envs.step.copies import Copies
from repertory.evaluation.intervals import ci95
from repertory.evaluation.play import EpisodeRecorder, Scores, play
from repertory.experience.rows import Array
from repertory.v1.run_pb2 import JobResult

if TYPE_CHECKING:
    from repertory.agent.acting import Acting
    from repertory.agent.plan import Plan


def score(
    plan: Plan,
    acting: Acting,
    copies: Copies,
    seeds: Sequence[int],
    config: Config,
    recorder: EpisodeRecorder | None = None,
) -> Generator[Array | None, None, Scores]:
    """Plays an episode from each seed, and yields as `play` does. `config` made the copies."""
    scores = yield from play(copies, acting.player(), seeds, step_limit(config, copies), recorder)
    return plan.scored(scores)


def step_limit(config: Config, copies: Copies) -> int:
    """Returns the most steps of an episode. By default, only one that might never end is cut."""
    usual = sys.maxsize if copies.faults.factory.limits_episodes else LONGEST_EPISODE
    return config.evaluation.max_episode_steps or usual


def result_of(plan: Plan, scores: Scores) -> dict[str, Any]:
    """Returns the object that `evaluate --json` prints."""
    measures = reported(scores.info_totals, len(scores.returns))
    intervals = {name: ci95(values) for name, values in _by_measure(scores, measures).items()}
    parts = plan.summed_up([value for agents in scores.agents for value in agents])
    team_sum = {"team_sum": sum(parts["agents"].values())} if parts else {}
    return {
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


def as_message(scores: Scores) -> JobResult:
    result = JobResult()
    result.episodes.returns.extend(scores.returns)
    result.episodes.lengths.extend(scores.lengths)
    result.episodes.agent_returns.extend(value for agents in scores.agents for value in agents)
    for is_cut, has_failed, info in zip(scores.at_limit, scores.failed, scores.infos, strict=True):
        end = result.ends.add(cut=is_cut, failed=has_failed)
        for name, (total, count) in info.items():
            end.info[name].sum, end.info[name].count = total, int(count)
    return result


def scores_in(results: Iterable[JobResult]) -> Scores:
    scores = Scores()
    for result in results:
        episodes = result.episodes
        scores.returns += episodes.returns
        scores.lengths += episodes.lengths
        scores.agents += by_episode(episodes.agent_returns, len(episodes.returns))
        for end in result.ends:
            scores.at_limit.append(end.cut)
            scores.failed.append(end.failed)
            scores.infos.append({name: [x.sum, x.count] for name, x in sorted(end.info.items())})
    return scores


def by_episode(agent_returns: Sequence[float], episodes: int) -> list[list[float]]:
    """Reshapes a flat list of returns to [episodes, agents]."""
    agents = len(agent_returns) // max(episodes, 1)
    return [list(agent_returns[i * agents : (i + 1) * agents]) for i in range(episodes)]


def _by_measure(scores: Scores, measures: dict[str, Any]) -> dict[str, list[float]]:
    """Returns each measure's value in every episode that has one."""
    means = [{key: total / n for key, (total, n) in info.items() if n} for info in scores.infos]
    values = {RETURN: scores.returns}
    if SUCCESS_RATE in measures:
        values[SUCCESS_RATE] = [episode.get(SUCCESS_KEY, 0.0) for episode in means]
    for key in measures["info"]:
        values[INFO + key] = [episode[key] for episode in means if key in episode]
    return values
