"""The closing line of a run: how it ended, its score, and what that is of."""

from repertory.cli.display import (
    cut_note,
    duration,
    failure_note,
    named_scores,
    success_note,
    with_interval,
)
from repertory.config.measures import INFO, by_measure
from repertory.runs.results import Run
from repertory.runs.summary import FRESH, TRAINING
from repertory.system.text import one_line

_ENDINGS = {
    "interrupted": "was interrupted",
    "stopped": "ended early",
    "untrained": "ended untrained, with no update,",
}
_REASONS = {
    "target_return": "it reached its target return",
    "target": "it reached its target",
    "patience": "its score stopped rising",
    "stopped": "a client stopped it",
    "steps": "its steps are spent",
    "episodes": "its episodes are spent",
    "seconds": "its time is spent",
    "generations": "its generations are spent",
}


def outcome(run: Run) -> str:
    ended = _ENDINGS.get(run.status, run.status)
    cause = f": {_REASONS[run.reason]}" if run.reason else ""
    spent = f"{run.env_steps:,} steps and {duration(run.wall_seconds)}"
    sentences = [f"The run {ended} after {spent}{cause}."]
    if run.best_return is not None:
        sentences.append(_score(run))
    if run.unpriced_failures:
        episodes = "of the run's evaluation episodes"
        if run.scored_on == TRAINING:
            episodes = "training episodes, and that mean leaves such episodes out"
        sentences.append(
            f"The environment failed in {run.unpriced_failures:,} {episodes}. If the policy "
            "causes that, train against it with env.failure_reward."
        )
    return " ".join(sentences)


def _score(run: Run) -> str:
    figures = f"a mean return of {with_interval(run.best_return, run.ci95)}"
    own = by_measure({"info": run.info}).get(run.measure)
    if own is not None:
        name = one_line(run.measure.removeprefix(INFO))
        figures = (
            f"a mean {name} of {with_interval(own, run.intervals.get(run.measure))} and {figures}"
        )
    if run.ci95 is not None:
        figures += " (95%)"
    notes = success_note(run.success_rate)
    notes += failure_note(run.failed_episodes) + cut_note(run.cut_episodes)
    if len(set(run.agents.values())) > 1:
        notes += f", with {named_scores(run.agents)}"
    episodes = f"episode{'s' * (run.scored_episodes != 1)}"
    if run.scored_on == FRESH:
        return (
            f"Its best checkpoint has {figures} on {run.scored_episodes:,} fresh {episodes}{notes}."
        )
    if run.scored_on == TRAINING:
        return (
            f"Its last {run.scored_episodes:,} training {episodes}, with exploration, had "
            f"{figures}{notes}."
        )
    return f"The highest of its evaluations, which flatters, had {figures}{notes}."
