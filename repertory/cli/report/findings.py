"""Finds out how good each run is: by playing it, or else from what it has recorded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from repertory.cli.display import counting
from repertory.config.draft import Draft
from repertory.config.scenarios import in_scenario
from repertory.config.schema import Config
from repertory.config.secrets import hidden
from repertory.errors import InputError, RepertoryError
from repertory.runs.groups import by_settings
from repertory.runs.listing import RunState, StoredRun, latest_lines, state_of
from repertory.runs.summary import FRESH
from repertory.trained.evaluating import as_asked, require_spare_copy
from repertory.trained.stored import Played, play_stored
from repertory.trained.task import stored_task

_USUAL_EPISODES = 100
_FEW_EPISODES = 30
"""Only a slow simulator affords fewer. A busy machine must not change a report's figures."""
_NO_COUNTS = {"failed_episodes": 0, "cut_episodes": 0}
"""Earlier releases did not record these."""

Result = dict[str, Any]
"""With some of the keys that `evaluate --json` prints."""


@dataclass(frozen=True)
class Request:
    """What the command line asks for."""

    episodes: int | None
    checkpoint: str | None
    keys: Draft
    trust_code: bool

    @property
    def is_special(self) -> bool:
        """Whether it asks for a score that no run has recorded."""
        return bool(self.checkpoint or self.keys.values)


@dataclass(frozen=True)
class Finding:
    run: StoredRun
    """Its settings are fit to be shown."""
    state: RunState
    result: Result = field(default_factory=dict)
    """Empty if it has no score."""
    scenarios: dict[str, Result] = field(default_factory=dict)
    played: Played | None = None
    problems: list[str] = field(default_factory=list)
    """Why it, or a scenario, was not played."""


def findings_of(
    runs: Sequence[StoredRun], request: Request, warn: Callable[[str], None]
) -> list[list[Finding]]:
    """Gives a list for each group of runs that differ only in their seeds."""
    runs = [replace(run, config={k: hidden(k, v) for k, v in run.config.items()}) for run in runs]
    states = {run.folder.path: state_of(run) for run in runs}
    # Every run is vetted before the first one plays, which may take long.
    tasks = {run.folder.path: _task(run, request) for run in runs}
    groups = []
    for group in by_settings(runs):
        alike = [states[run.folder.path] for run in runs if run.env_name == group[0].env_name]
        episodes = request.episodes or _affordable(alike)
        findings: list[Finding] = []
        for run in group:
            finding, task = Finding(run, states[run.folder.path]), tasks[run.folder.path]
            if isinstance(task, Config):
                is_traced = not any(each.played for each in findings)
                finding = _played(finding, task, episodes, request, is_traced)
            elif task:
                finding.problems.append(task)
            if not (finding.played or request.is_special):
                finding = _recorded(finding)
            findings.append(finding)
            for problem in [*finding.problems, *(finding.played.notes if finding.played else ())]:
                warn(f"{run.folder.location}: {problem}")
        groups.append(findings)
    if request.is_special and not any(each.played for group in groups for each in group):
        raise InputError("No run could be played as asked, so no report was written.")
    return groups


def _task(run: StoredRun, request: Request) -> Config | str | None:
    """The config that the run is to be played with, or else any reason why it is not."""
    if request.episodes == 0:
        return None
    try:
        config = stored_task(run.folder, run.folder.path, request.trust_code)
    except InputError as error:
        raise InputError(f"{error} With --episodes 0, a report runs no code.") from None
    config = as_asked(config, None, request.keys)
    if config.env.single_instance and request.episodes is None:
        return "It was not played, since env.single_instance may be a real machine. Add --episodes."
    return config


def _affordable(states: Sequence[RunState]) -> int:
    """A run has fitted the number of its final episodes to its simulator's speed."""
    counts = (state.result.get("episodes") for state in states if state.scored_on == FRESH)
    fewest: int = min(filter(None, counts), default=_USUAL_EPISODES)
    return fewest if fewest < _FEW_EPISODES else _USUAL_EPISODES


def _played(
    finding: Finding, config: Config, episodes: int, request: Request, is_traced: bool
) -> Finding:
    folder = finding.run.folder

    def play(task: Config, is_traced: bool = False) -> Played:
        with counting(episodes) as on_step:
            return play_stored(
                folder, request.checkpoint, episodes, task, request.keys, is_traced, on_step
            )

    try:
        require_spare_copy(config, folder)
        played = play(config, is_traced)
    except RepertoryError as error:
        return replace(finding, problems=[f"It could not be played. {error}"])
    scenarios, problems = {}, []
    for name in config.evaluation.scenarios:
        try:
            scenarios[name] = play(in_scenario(config, name)).result
        except RepertoryError as error:
            problems.append(f"The scenario {name} could not be played. {error}")
    return Finding(finding.run, finding.state, played.result, scenarios, played, problems)


def _recorded(finding: Finding) -> Finding:
    if not finding.state.result:
        return finding
    line = latest_lines(finding.run.folder).get("evaluation", {})
    episodes = {"episodes": line.get("evaluation_episodes")}
    scenarios = {name: _whole(episodes | own) for name, own in line.get("scenarios", {}).items()}
    return replace(finding, result=_whole(finding.state.result), scenarios=scenarios)


def _whole(result: Result) -> Result:
    return _NO_COUNTS | result | {"episodes": result.get("episodes") or 0}
