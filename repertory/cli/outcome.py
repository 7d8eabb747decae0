"""The closing words of a run or an evaluation: how it ended, its score, and what that is of."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from repertory.cli.display import (
    counted,
    duration,
    help_note,
    named_scores,
    own_numbers,
    score,
    score_notes,
    with_interval,
)
from repertory.cli.limits import limits_verdict
from repertory.config.limits import LIMITS, are_kept
from repertory.config.measures import (
    AGAINST_CONTROLLER,
    CONTROLLER,
    GROUPS,
    INFO,
    OF_INFO,
    RETURN,
    by_measure,
)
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
    if run.spare_updates and run.updates_per_step:
        sentences.append(f"With time to spare, it made {run.updates_per_step:.3g} updates a step.")
    if run.best_return is not None:
        sentences.append(_score(run))
    if run.limits:
        sentences.append(_limits(run))
    if run.measure in run.against_controller:
        sentences.append(_against_controller(vars(run), run.measure))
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
    own = by_measure(vars(run)).get(run.measure)
    if own is not None and run.measure.startswith(OF_INFO):
        name, ci95 = one_line(run.measure.removeprefix(INFO)), run.intervals.get(run.measure)
        figures = f"a mean {name} of {with_interval(own, ci95)} and {figures}"
    if run.ci95 is not None:
        figures += " (95%)"
    notes = score_notes(run.success_rate, run.failed_episodes, run.cut_episodes)
    notes += help_note(vars(run))
    if len(set(run.agents.values())) > 1:
        notes += f", with {named_scores(run.agents)}"
    episodes = counted(run.scored_episodes or 0, f"{run.scored_on} episode")
    if run.scored_on == FRESH:
        return f"Its best checkpoint has {figures} on {episodes}{notes}."
    if run.scored_on == TRAINING:
        return f"Its last {episodes}, with exploration, had {figures}{notes}."
    return f"The highest of its evaluations, which flatters, had {figures}{notes}."


def _against_controller(result: Mapping[str, Any], measure: str) -> str:
    controller, gap = result[CONTROLLER], result[AGAINST_CONTROLLER][measure]
    level = score(by_measure(controller).get(measure, 0.0))
    notes = score_notes(failed=controller["failed_episodes"], cut=controller["cut_episodes"])
    notes += help_note(controller)
    verdict = "the same"
    if gap["mean"] or gap["ci95"]:
        side = "lower" if gap["mean"] < 0 else "higher"
        verdict = f"{side} by {with_interval(abs(gap['mean']), gap['ci95'])}"
        if gap["ci95"] is not None and abs(gap["mean"]) <= gap["ci95"]:
            verdict += ", which is within noise"
    name = one_line(measure)
    if not are_kept(controller.get(LIMITS, {})):
        notes += " (it breaks a limit)"
    return f"On those, the controller's {name} is {level}{notes}, and the policy's is {verdict}."


def _limits(run: Run) -> str:
    sentence = f"The policy {limits_verdict(run.limits, run.failed_episodes + run.cut_episodes)}."
    if are_kept(run.limits):
        return sentence
    return f"{sentence} No checkpoint is known to be within the limits. Train longer, or ease them."


def evaluation_lines(
    checkpoint: str, result: Mapping[str, Any], measures: Iterable[str] = ()
) -> Iterator[str]:
    """With a controller, the return and these `measures` are compared."""
    mean = with_interval(result["mean_return"], result["ci95"])
    level = "" if result["ci95"] is None else " (95%)"
    notes = score_notes(failed=result["failed_episodes"], cut=result["cut_episodes"])
    notes += help_note(result)
    yield (
        f"{checkpoint}: mean return {mean}{level} over {counted(result['episodes'], 'episode')}, "
        f"mean length {result['mean_length']:,.0f}{notes}"
    )
    if "success_rate" in result:
        yield f"success rate: {result['success_rate']:.1%}"
    if LIMITS in result:
        unfinished = result["failed_episodes"] + result["cut_episodes"]
        yield f"limits: it {limits_verdict(result[LIMITS], unfinished)}"
    for group in GROUPS:
        if numbers := own_numbers(result[group]):
            yield f"{group}: {numbers}"
    for group in ("teams", "agents"):
        if group in result:
            yield f"{group}: {named_scores(result[group])}"
    if AGAINST_CONTROLLER in result:
        for name in dict.fromkeys([RETURN, *measures]):
            if name in result[AGAINST_CONTROLLER]:
                yield _against_controller(result, name)
