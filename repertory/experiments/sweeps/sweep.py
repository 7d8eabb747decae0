"""What all kinds of sweep share: the folder, the checks, and the cores."""

import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from repertory.config.draft import Draft
from repertory.config.measures import Rank
from repertory.config.schema import AUTO, EvaluationConfig
from repertory.deploy.local import launcher
from repertory.deploy.local.command import TrainCommand
from repertory.deploy.local.supervisor import Observer
from repertory.errors import InputError, RepertoryError, RunError
from repertory.experiments.sweeps.folder import SweepFolder
from repertory.experiments.sweeps.space import Point
from repertory.runs.edits import Edited
from repertory.runs.fetching import fetched
from repertory.runs.folder import RunFolder
from repertory.runs.listing import latest_lines, result_of_line
from repertory.runs.results import Progress, Run
from repertory.runs.summary import FRESH, TRAINING, result_in
from repertory.service.control import CheckResult
from repertory.system.machine import usable_cores
from repertory.system.room import Room

Item = TypeVar("Item")

_MOST_ACTORS = 4
"""The number of slots that a run has by default."""


@dataclass(frozen=True)
class SweepObserver:
    on_progress: Callable[[str, Progress], None]
    on_end: Callable[[str, Run | RepertoryError], None]
    on_notice: Callable[[str], None]


class Best(NamedTuple):
    name: str
    point: Point
    keeps_limits: bool


class Stopped(Exception):
    """The sweep has been interrupted."""


class Sweep:
    def __init__(
        self,
        draft: Draft,
        folder: SweepFolder,
        resources: launcher.Resources,
        jobs: int | None,
        observer: SweepObserver,
        trust_code: bool = False,
    ) -> None:
        self.folder, self.observer = folder, observer
        self.jobs = jobs or max(usable_cores() // 2, 1)
        self.failed: set[str] = set()
        self._draft, self._resources, self._trust_code = draft, resources, trust_code
        self._commands: set[TrainCommand] = set()
        self._is_stopping = threading.Event()

    @property
    def judging(self) -> EvaluationConfig:
        values = self._draft.values.get("evaluation", {})
        return self._draft.validate(EvaluationConfig, values, "evaluation.")

    def draft_for(self, point: Point, seed: int | None = None) -> Draft:
        draft = Draft(self._draft.values, dict(self._draft.origins))
        for key, value in point.items():
            draft.update({key: value}, f"--over {key}")
        draft.update({} if seed is None else {"seed": seed}, "--seeds")
        timed = self._timed(draft)
        if timed.get("algo") and draft.config.algo.name == AUTO:
            draft.update({"algo.name": timed["algo"]}, "algo: auto")
        if timed.get("is_slow"):
            return draft.filled({"collect": {"workers": True}}, "sweep: measured for its first run")
        return draft

    def check(self, points: Sequence[Point], must_resume: bool = False) -> list[dict[str, Any]]:
        """Refuses bad input, and makes the choices that follow a measured speed, just once.

        Gives the resolved configs. An environment that fails is left to its own run.
        """
        for point in points:  # The quick refusals come first.
            self.draft_for(point).config  # noqa: B018
        found, failures = [], []
        with launcher.checking(Room.here(runs=self.jobs)) as ask:
            for point in points:
                draft = self.draft_for(point)
                try:
                    found.append(ask(draft, wants_fixed=must_resume, **self._as_before(draft)))
                except RunError as error:
                    failures.append(error)
                    continue
                self._remember(draft, found[-1])
                if found[-1].fixed != found[0].fixed:
                    keys = ", ".join(key for key in point if point[key] != points[0][key])
                    raise InputError(
                        f"A population trades checkpoints, so it cannot vary {keys}, which a "
                        "resume cannot change. Use a grid or --search."
                    )
        if not found:
            raise failures[0]
        return [checked.config for checked in found]

    def each(self, work: Callable[[Item], object], items: Iterable[Item]) -> None:
        """Works on `jobs` items at once. On any exception, the runs under way are saved."""
        with ThreadPoolExecutor(self.jobs) as pool:
            try:
                for future in [pool.submit(work, item) for item in items]:
                    future.result()
            except BaseException:
                self._is_stopping.set()
                pool.shutdown(wait=False, cancel_futures=True)
                for command in list(self._commands):
                    command.stop.set()
                raise

    def train(
        self,
        name: str,
        point: Point,
        seed: int,
        pause_at: int | None = None,
        should_stop: Callable[[Progress], bool] = lambda _: False,
        changeable: Collection[str] = (),
    ) -> Run | None:
        """Starts or continues one run, and returns None if it has failed."""
        draft, share = self.draft_for(point, seed), max(usable_cores() // self.jobs, 1)
        resources = replace(self._resources, pause_at=pause_at, **self._as_before(draft))
        if self.jobs > 1:
            actors = resources.actors or min(max(share - 1, 1), _MOST_ACTORS)
            resources = replace(resources, actors=actors, threads=max(share // 2, 1))
        place = self.folder.place(name)
        command = TrainCommand(draft, place, "either", resources, self._trust_code, changeable)

        def on_progress(progress: Progress) -> None:
            self.observer.on_progress(name, progress)
            if should_stop(progress):
                command.stop.set()

        def on_warning(text: str) -> None:
            self.observer.on_notice(f"{name}: {text}")

        self._commands.add(command)
        try:
            if self._is_stopping.is_set():
                raise Stopped
            observer = Observer(on_progress, lambda _: None, on_warning)
            outcome: Run | RepertoryError = command.run(observer)
        except Edited:  # Further runs would have the new settings, beside those with the old.
            raise
        except RepertoryError as error:
            outcome = error
        finally:
            self._commands.discard(command)
        if self._is_stopping.is_set():
            raise Stopped
        if isinstance(outcome, Run) and (outcome.status != "untrained" or pause_at):
            self.failed.discard(name)
        else:
            self.failed.add(name)
        self.observer.on_end(name, outcome)
        return outcome if isinstance(outcome, Run) else None

    def rank(self, name: str, of_latest: bool = False) -> Rank:
        """Ranks a run by its reported score or, `of_latest` weights, by its last evaluation."""
        if name in self.failed:
            return self.judging.rank({})
        with fetched(self.folder.place(name), "metrics.jsonl") as path:
            folder = RunFolder(path)
            summary = folder.summary or {}
            if summary.get("scored_on") in (FRESH, TRAINING) and not of_latest:
                return self.judging.rank(result_in(summary))
            return self.judging.rank(result_of_line(latest_lines(folder).get("evaluation", {})))

    def _remember(self, draft: Draft, checked: CheckResult) -> None:
        resolved = checked.config
        is_left_to_us = draft.values.get("collect", {}).get("workers") is None
        is_slow = is_left_to_us and resolved.get("collect", {}).get("workers") is True
        timed = self.folder.state.setdefault("timed", {})
        choices = timed.setdefault(_env_key(draft), {"is_slow": is_slow})
        if draft.config.algo.name == AUTO:
            choices["algo"] = resolved["algo"]["name"]
        copies = choices.setdefault("copies", {})
        copies.setdefault(resolved["algo"]["name"], launcher.chosen_copies(checked))

    def _as_before(self, draft: Draft) -> dict[str, Any]:
        """Returns what a check must not measure again, since runs are to differ only as asked."""
        timed = self._timed(draft)
        copies = timed.get("copies", {}).get(draft.config.algo.name)
        return {"is_fast": bool(timed), "earlier_copies": copies}

    def _timed(self, draft: Draft) -> dict[str, Any]:
        """Returns the choices that followed from this environment's measured speed, if any."""
        return dict(self.folder.state.get("timed", {}).get(_env_key(draft), {}))


def _env_key(draft: Draft) -> str:
    return draft.config.env.model_dump_json()
