"""What the run's owner should know. It reaches the log, the display and the summary."""

import logging
from collections import deque
from collections.abc import Iterable

from repertory.agent.plan import Plan
from repertory.runs.results import cut_warning
from repertory.v1.replay_pb2 import OpenRunResponse

log = logging.getLogger(__name__)

_KEPT = 16


class Warnings(logging.Handler):
    """As a handler, it takes those of code that knows of no run."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(logging.WARNING)
        self.latest: deque[str] = deque(maxlen=_KEPT)
        self._plan = plan
        self._has_cut = False

    def emit(self, record: logging.LogRecord) -> None:
        self.latest.append(record.getMessage())

    def check_cuts(self, cut: int, episodes: int) -> None:
        """Warns the first time that any episodes are cut short."""
        if cut and not self._has_cut:
            self._has_cut = True
            self.add(cut_warning(cut, episodes, self._plan.config.evaluation.max_episode_steps))

    def rivals(self) -> None:
        self.add(
            "The agents earn different rewards and may be rivals, so their mean cannot choose a "
            "checkpoint, and `best` is the latest. To follow one side, name the sides under "
            "agents.teams. If all play together, name one team."
        )

    def check_redis(self, opened: Iterable[OpenRunResponse], env_steps: int) -> None:
        if failed := [response for response in opened if response.redis_failure]:
            lost = sum(response.lost_steps for response in failed)
            self.add(
                f"The run went on at step {env_steps:,} after Redis failed "
                f"({failed[0].redis_failure.rstrip('.')}). It lost {lost:,} stored steps of "
                "experience, and no training."
            )

    def no_measure(self, measure: str) -> None:
        self._add_once(
            f"An evaluation had no {measure}, so it counts as the worst. Report that in `info`."
        )

    def passed_over_for_help(self) -> None:
        self._add_once(
            "A checkpoint scored higher than `best`, but with clearly more corrections, and was "
            "passed over. If those will be there in use too, evaluate `latest` as well."
        )

    def helped_candidates(self) -> None:
        self.add(
            f"The environment corrects actions, and {self._plan.config.algo.name} goes by scores "
            "that include this help, so its policy may come to rely on it. Use an algorithm "
            "that learns from steps."
        )

    def controller_is_best(self) -> None:
        self.add(
            "No checkpoint has beaten the controller, so `best` is a residual of zero, which acts "
            "as the controller does. Train for longer, or raise controller.residual."
        )

    def never_reported(self, measure: str) -> None:
        self.add(
            f"No training step has reported the key of {measure}, so that is 0. Check its name."
        )

    def no_update(self, reason: str, env_steps: int) -> None:
        needs = self._plan.mode.first_update_needs
        cure = "Resume" if reason == "stopped" else f"Resume it with more `{reason}`"
        self.add(
            f"The run made no update, so its policy is untrained. It counted {env_steps:,} steps, "
            f"and the first update needs {needs}. {cure}, or start one that needs fewer."
        )

    def add(self, text: str) -> None:
        log.warning("%s", text)
        self.latest.append(text)

    def _add_once(self, text: str) -> None:
        if text not in self.latest:
            self.add(text)
