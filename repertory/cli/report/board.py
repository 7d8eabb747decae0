"""The figures of one or more runs on the same episodes, and what may be concluded from them."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from repertory.cli.display import percent, score
from repertory.cli.limits import is_beyond_doubt
from repertory.config.limits import LIMITS, are_kept, standing
from repertory.config.measures import (
    AGAINST_CONTROLLER,
    CONTROLLER,
    CORRECTED_SHARE,
    HELP,
    INFO,
    INFO_SUM,
    RETURN,
    SUCCESS_KEY,
    SUCCESS_RATE,
    by_measure,
)
from repertory.config.schema import EvaluationConfig
from repertory.evaluation.intervals import ci95
from repertory.experiments.plots.measures import title_of

Tone = Literal["good", "bad", "unsure", "plain"]
Result = Mapping[str, Any]

BETTER, WORSE, SAME = "better", "worse", "the same"
UNCLEAR, UNKNOWN = "not distinguishable", "too few episodes"
_ROUNDING = 1e-6
"""Figures that differ by less than this share may do so only for being float32."""
_SAID_ELSEWHERE = (INFO + SUCCESS_KEY, *HELP)
_TONES: dict[str, Tone] = {BETTER: "good", WORSE: "bad", UNCLEAR: "unsure", UNKNOWN: "unsure"}
_HEADLINES = {
    BETTER: "Better than the controller",
    WORSE: "Worse than the controller",
    SAME: "The same score as the controller",
    UNCLEAR: "Not distinguishable from the controller",
    UNKNOWN: "Too few episodes to compare with the controller",
}


@dataclass(frozen=True)
class Estimate:
    mean: float
    ci95: float | None = None
    is_share: bool = False

    def __str__(self) -> str:
        if self.ci95 is None:
            return self._shown(self.mean)
        width = self.ci95 if self.ci95 > _ROUNDING * abs(self.mean) else 0
        return f"{self._shown(self.mean)} ± {self._shown(width)}"

    def _shown(self, value: float) -> str:
        return f"{value:.1%}" if self.is_share else score(value)


@dataclass(frozen=True)
class Row:
    """One measure."""

    name: str
    title: str
    policy: Estimate
    controller: Estimate | None
    gap: Estimate | None = None
    """The policy's value less the controller's, episode by episode."""
    minimize: bool | None = None
    """None unless the run says which way is better."""

    @property
    def outcome(self) -> str | None:
        if self.gap is None:
            return None
        if self.gap.ci95 is None:
            return UNKNOWN
        if abs(self.gap.mean) + self.gap.ci95 <= _ROUNDING * abs(self.policy.mean):
            return SAME
        if abs(self.gap.mean) <= self.gap.ci95:
            return UNCLEAR
        if self.minimize is None:
            return "higher" if self.gap.mean > 0 else "lower"
        return BETTER if (self.gap.mean < 0) == self.minimize else WORSE

    @property
    def tone(self) -> Tone:
        return "plain" if self.minimize is None else _TONES.get(self.outcome or "", "plain")


@dataclass(frozen=True)
class Usage:
    """How much of a limit a player uses. Of several runs, it is the worst."""

    amount: str
    word: str
    tone: Tone


@dataclass(frozen=True)
class Limit:
    key: str
    most: float
    policy: Usage
    controller: Usage | None


@dataclass(frozen=True)
class Counts:
    episodes: int
    failed: int
    cut: int


@dataclass(frozen=True)
class Verdict:
    headline: str
    tone: Tone


@dataclass(frozen=True)
class Board:
    results: Sequence[Result]
    """One for each run, and none if no run has a score."""
    order: EvaluationConfig

    @cached_property
    def rivals(self) -> list[Result]:
        """The controller's results, if it has played beside every run."""
        has_all = all(result.get(CONTROLLER) for result in self.results)
        return [result[CONTROLLER] for result in self.results] if has_all else []

    @cached_property
    def rows(self) -> dict[str, Row]:
        """The run's own measure comes first, and then the others that it acts on."""
        known = {name for result in self.results for name in by_measure(result)}
        names = dict.fromkeys([*self.foremost, *sorted(known, key=_by_key)])
        shown = (name for name in names if name in self.foremost or name not in _SAID_ELSEWHERE)
        return {name: self._row(name) for name in shown if name in known}

    @cached_property
    def members(self) -> list[Row]:
        """In a game, the mean return of each team and each agent."""
        rows = []
        for group in ("teams", "agents") if self.results else ():
            for name in self.results[0].get(group, ()):
                policy, rival = (_return_of(x, group, name) for x in (self.results, self.rivals))
                assert policy is not None
                rows.append(Row(name, f"return of {name}", policy, rival))
        return rows

    @property
    def foremost(self) -> list[str]:
        sums = [INFO_SUM + key for key in self._limited]
        return list(
            dict.fromkeys([self.order.measure, RETURN, SUCCESS_RATE, CORRECTED_SHARE, *sums])
        )

    @property
    def main(self) -> Row | None:
        return self.rows.get(self.order.measure)

    @cached_property
    def limits(self) -> list[Limit]:
        limits = []
        for key, most in self._limited.items():
            policy = _usage(self.results, key)
            assert policy is not None
            limits.append(Limit(key, most, policy, _usage(self.rivals[:1], key)))
        return limits

    @property
    def counts(self) -> Counts:
        return _counts(self.results)

    @property
    def rival_counts(self) -> Counts | None:
        return _counts(self.rivals) if self.rivals else None

    @cached_property
    def alone(self) -> list["Board"]:
        return [Board([result], self.order) for result in self.results]

    @cached_property
    def verdict(self) -> Verdict:
        """No score is a success if it breaks a limit, fails more often or has more help."""
        if not self.results:
            return Verdict("No score to report", "unsure")
        headline, tone = self._score()
        if objections := dict(self._objections()):
            joint = "but" if tone in ("good", "plain") else "and"
            headline = headline.replace("Better than", "Scores better than")
            headline += f", {joint} {' and '.join(objections)}"
            return Verdict(headline, "bad" if "bad" in (tone, *objections.values()) else "unsure")
        if any(limit.controller and limit.controller.tone == "bad" for limit in self.limits):
            joint = "and" if tone == "good" else "but"
            headline += f", {joint} keeps a limit that the controller breaks"
            return Verdict(headline, "good" if tone == "good" else "unsure")
        if self.limits:
            headline += ", within its limit" + "s" * (len(self.limits) > 1)
        return Verdict(headline, tone)

    def _objections(self) -> Iterator[tuple[str, Tone]]:
        tones = {limit.policy.tone for limit in self.limits}
        if "bad" in tones:
            yield "breaks a limit", "bad"
        elif "unsure" in tones:
            yield "may break a limit", "unsure"
        rival = self.rival_counts
        if self.counts.failed > (rival.failed if rival else 0):
            yield "fails more often" if rival else "fails in some episodes", "bad"
        helped = self.rows.get(CORRECTED_SHARE)
        if helped and helped.policy.mean > (helped.controller.mean if helped.controller else 0):
            yield f"has {percent(helped.policy.mean)} of its steps corrected", "unsure"

    def _score(self) -> tuple[str, Tone]:
        if not (row := self.main):
            return f"No episode reported {self.order.measure}", "unsure"
        if row.outcome is None:
            return f"Scores {row.policy} ({row.title})", "plain"
        own = {board.main.outcome if board.main else None for board in self.alone}
        if row.outcome == UNCLEAR and own in ({BETTER}, {WORSE}):
            # So few runs say little of the next one, but each of these policies is what it is.
            outcome = BETTER if BETTER in own else WORSE
            return f"{_HEADLINES[outcome]} in each of {len(self.results)} runs", _TONES[outcome]
        return _HEADLINES[row.outcome], row.tone

    @property
    def _limited(self) -> dict[str, float]:
        limits = (result.get(LIMITS, {}) for result in self.results)
        return {key: each["limit"] for own in limits for key, each in own.items()}

    def _row(self, name: str) -> Row:
        policy = _pooled(self.results, name)
        assert policy is not None
        gaps = [result.get(AGAINST_CONTROLLER, {}).get(name) for result in self.results]
        gap = _mean_of([Estimate(**x) for x in gaps], name) if all(gaps) else None
        minimize = self.order.minimize if name == self.order.measure else None
        return Row(name, title_of(name), policy, _pooled(self.rivals, name), gap, minimize)


def _pooled(results: Sequence[Result], name: str) -> Estimate | None:
    estimates = []
    for result in results:
        measures = {CORRECTED_SHARE: 0.0} | by_measure(result)
        if (mean := measures.get(name)) is not None:
            intervals = {RETURN: result.get("ci95")} | result.get("intervals", {})
            estimates.append(Estimate(mean, intervals.get(name)))
    return _mean_of(estimates, name) if estimates else None


def _return_of(results: Sequence[Result], group: str, name: str) -> Estimate | None:
    means = [result[group][name] for result in results if name in result.get(group, ())]
    return Estimate(statistics.fmean(means)) if means else None


def _mean_of(estimates: Sequence[Estimate], name: str) -> Estimate:
    """Runs play the same episodes, so their spread hides the luck of those, which is added."""
    means = [each.mean for each in estimates]
    widths = [each.ci95 for each in estimates if each.ci95 is not None]
    width = None
    if len(widths) == len(means):
        width = math.hypot(ci95(means) or 0, statistics.fmean(widths))
    return Estimate(
        statistics.fmean(means), width, is_share=name in (SUCCESS_RATE, CORRECTED_SHARE)
    )


def _usage(results: Sequence[Result], key: str) -> Usage | None:
    having = [result for result in results if key in result.get(LIMITS, {})]
    if not having:
        return None
    each = [result[LIMITS][key] for result in having]
    worst = min(each, key=lambda own: (standing({key: own}), -own["mean"]))
    amount = str(Estimate(worst["mean"], worst["ci95"]))
    if "unreported" in worst:
        amount = "reported by no step"
    elif "not_finite" in worst:
        amount += ", and at times NaN or infinite"
    if not are_kept({key: worst}):
        return Usage(amount, "broken", "bad")
    counts = _counts(having)
    if all(is_beyond_doubt({key: own}, counts.failed + counts.cut) for own in each):
        return Usage(amount, "kept", "good")
    return Usage(amount, "in doubt", "unsure")


def _counts(results: Sequence[Result]) -> Counts:
    keys = ("episodes", "failed_episodes", "cut_episodes")
    return Counts(*(sum(result.get(key, 0) for result in results) for key in keys))


def _by_key(name: str) -> list[str]:
    """Keeps the sum, the mean and the maximum of one key together."""
    return name.split("/", 1)[::-1]
