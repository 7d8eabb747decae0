"""Arranges the findings: a task for each environment, and a chapter for each group of runs."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from repertory.cli.display import counted, score
from repertory.cli.report.board import Board
from repertory.cli.report.findings import Finding
from repertory.config.measures import (
    CORRECTED_SHARE,
    RETURN,
    UNAIDED_EPISODES,
    UNAIDED_RETURN,
    by_measure,
)
from repertory.config.schema import NO_ENV, EvaluationConfig
from repertory.evaluation.comparison import ranked
from repertory.evaluation.scores import episode_values
from repertory.evaluation.traces import Trace
from repertory.experiments.plots import tiles
from repertory.experiments.plots.figure import read_histories
from repertory.experiments.plots.history import History
from repertory.experiments.plots.measures import title_of
from repertory.experiments.plots.traces import series_in
from repertory.runs.groups import described, differing_keys
from repertory.runs.listing import LATEST, StoredRun
from repertory.runs.summary import FRESH, SELECTION, TRAINING

MAX_DRAWN = 8
"""The chapters of a task that get pictures. A sweep may have hundreds."""

_OF_TASK = ("env.kwargs.", "env.wrappers", "env.max_episode_steps")
_PLAYED = "played"
_SOURCES = (_PLAYED, FRESH, LATEST, SELECTION, TRAINING, None)
"""Where a score can come from, the most trustworthy first."""
_DOUBTS = {
    LATEST: "The score is that of the last evaluation during training.",
    SELECTION: "The score is the highest of the evaluations during training, which flatters.",
    TRAINING: "The score is that of the last training episodes, in which the policy explored.",
}
_UNFINISHED = {
    "training": "is still training",
    "untrained": "ended before its first update",
    "stopped": "was stopped early",
    "interrupted": "was interrupted",
    "killed": "was killed",
    "failed": "failed",
}
_RANKS = {
    True: "Within noise of the first",
    False: "Behind the first",
    None: "Too few seeds to tell it from the first",
}


@dataclass(eq=False)
class Chapter:
    """Runs that differ only in their seeds."""

    findings: list[Finding]
    label: str = ""
    """What sets it apart from the task's other chapters."""
    rank: str = "No score"

    @property
    def run(self) -> StoredRun:
        return self.findings[0].run

    @property
    def env_name(self) -> str:
        return "Logged data" if self.run.env_name == NO_ENV else self.run.env_name

    @property
    def title(self) -> str:
        return f"{self.env_name} with {self.setup}"

    @property
    def setup(self) -> str:
        return self.run.algo_name + (self.label and f" ({self.label})")

    @cached_property
    def order(self) -> EvaluationConfig:
        minimize = bool(self.run.config.get("evaluation.minimize"))
        return EvaluationConfig.model_construct(measure=self.run.measure, minimize=minimize)

    @property
    def measure_title(self) -> str:
        return title_of(self.order.measure)

    @cached_property
    def source(self) -> str | None:
        return min(map(_source, self.findings), key=_SOURCES.index)

    @cached_property
    def scored(self) -> list[Finding]:
        """Scores of different kinds are not averaged, so only those of the best kind count."""
        return [each for each in self.findings if each.result and _source(each) == self.source]

    @cached_property
    def board(self) -> Board:
        return Board([each.result for each in self.scored], self.order)

    @cached_property
    def scenarios(self) -> dict[str, Board]:
        names = dict.fromkeys(name for each in self.scored for name in each.scenarios)
        return {
            name: Board([x.scenarios[name] for x in self.scored if name in x.scenarios], self.order)
            for name in names
        }

    @property
    def runs(self) -> list[tuple[Finding, Board | None]]:
        """Each run, with its own figures if they count."""
        own = zip(self.scored, self.board.alone, strict=True)
        boards = {each.run.folder.path: board for each, board in own}
        return [(each, boards.get(each.run.folder.path)) for each in self.findings]

    @cached_property
    def gains(self) -> list[float]:
        """By how much the policy did better than the controller, in each episode just played."""
        measure, sign = self.order.measure, -1 if self.order.minimize else 1
        gains = []
        for played in (each.played for each in self.scored):
            if played and played.rival_scores:
                ours = episode_values(played.scores, [measure]).get(measure, {})
                theirs = episode_values(played.rival_scores, [measure]).get(measure, {})
                gains += [sign * (ours[x] - theirs[x]) for x in ours if x in theirs]
        return gains

    @property
    def caveats(self) -> Iterator[str]:
        """What the reader must know before relying on the verdict."""
        for name, board in self.scenarios.items():
            if board.verdict.tone in ("bad", "unsure"):
                yield f"Scenario {name}: {board.verdict.headline}."
        yield from self._about_runs()
        yield from self._about_help()
        for player, counts in (
            ("policy", self.board.counts),
            ("controller", self.board.rival_counts),
        ):
            if counts and counts.failed:
                yield (
                    f"The environment failed in {counts.failed:,} of the {player}'s "
                    f"{counted(counts.episodes, 'episode')}. They count with what they had earned."
                )
            if counts and counts.cut:
                yield f"{counts.cut:,} of the {player}'s episodes did not end, and were cut off."
        first = self.board.alone[0].rows.get(RETURN) if self.scored else None
        if first and first.policy.ci95 == 0 and first.controller and first.controller.ci95 == 0:
            yield "All episodes had the same return, so this is in effect a single trial."

    @cached_property
    def histories(self) -> list[History]:
        histories, _ = read_histories([each.run for each in self.findings])
        return list(histories.values())

    def learning(self) -> list[tiles.Tile]:
        if not self.histories:
            return []
        limits = {limit.key: limit.most for limit in self.board.limits}
        return tiles.learning(self.histories, self.order.measure, limits)

    def episode(self) -> list[tiles.Tile]:
        return tiles.episode(self._traces, self.board.foremost) if self._traces else []

    @property
    def series(self) -> int:
        return len(series_in(self._traces))

    @property
    def _traces(self) -> dict[str, Trace]:
        return next((each.played.traces for each in self.scored if each.played), {})

    def _about_help(self) -> Iterator[str]:
        results = self.board.results
        if not any(result.get(CORRECTED_SHARE) for result in results):
            return
        # A result that names no help has had none.
        counts = [x.get(UNAIDED_EPISODES, x["episodes"]) for x in results]
        means = [x.get(UNAIDED_RETURN, x["mean_return"]) for x in results]
        alone = "No episode went without it."
        if sum(counts):
            mean = score(statistics.fmean(means, counts))
            alone = f"In the {counted(sum(counts), 'episode')} without it, the return was {mean}."
        yield f"The score includes the help of an operator or a safety filter. {alone}"

    def _about_runs(self) -> Iterator[str]:
        if self.scored and (doubt := _DOUBTS.get(self.source or "")):
            yield doubt
        is_one = len(self.findings) == 1
        for finding, board in self.runs:
            name = "The run" if is_one else f"The run {finding.run.folder.location}"
            if ending := _UNFINISHED.get(finding.state.status):
                yield f"{name} {ending}."
            if not (board or is_one):
                yield f"{name} has no score like the others', and is left out."
            if finding.played and finding.problems:
                yield f"{name} could not play every scenario. The warnings say why."


@dataclass(eq=False)
class Task:
    """Chapters whose scores can be compared."""

    chapters: list[Chapter]
    """The best first."""

    @property
    def differences(self) -> list[str]:
        """The keys by which the chapters' environments differ, and so perhaps their difficulty."""
        keys = differing_keys([chapter.run for chapter in self.chapters])
        return [key for key in keys if key.startswith(_OF_TASK)]

    def curves(self) -> list[tiles.Tile]:
        drawn = [chapter.histories for chapter in self.chapters[:MAX_DRAWN]]
        return tiles.side_by_side(drawn, self.chapters[0].order.measure)


def tasks_of(groups: Sequence[list[Finding]]) -> list[Task]:
    alike: dict[tuple[str, str, bool], list[Chapter]] = {}
    for chapter in map(Chapter, groups):
        task = chapter.run.env_name, chapter.order.measure, chapter.order.minimize
        alike.setdefault(task, []).append(chapter)
    for chapters in alike.values():
        _label(chapters)
    return [Task(_best_first(chapters)) for chapters in alike.values()]


def _label(chapters: Sequence[Chapter]) -> None:
    for chapter in chapters:
        examples = [each.run for each in chapters if each.run.algo_name == chapter.run.algo_name]
        chapter.label = ", ".join(described(chapter.run, differing_keys(examples), examples))


def _best_first(chapters: Sequence[Chapter]) -> list[Chapter]:
    """Ranks them as `compare` does."""
    scored = [(each.run, each.result) for chapter in chapters for each in chapter.scored]
    order = chapters[0].order
    if not any(order.measure in by_measure(result) for _, result in scored):
        return list(chapters)
    by_run = {x.scored[0].run.folder.path: x for x in chapters if x.scored}
    best_first = []
    for run, row in ranked(scored, order):
        chapter = by_run[run.folder.path]
        chapter.rank = "Ranks first" if row["is_best"] else _RANKS[row["within_noise"]]
        best_first.append(chapter)
    return best_first + [chapter for chapter in chapters if not chapter.scored]


def _source(finding: Finding) -> str | None:
    if finding.played:
        return _PLAYED
    return finding.state.scored_on if finding.result else None
