"""Watches for a key whose sum the config names, and which no training step reports."""

from repertory.config.measures import INFO_SUM
from repertory.errors import RunError
from repertory.v1.experience_pb2 import Report
from repertory_learner.training import Training

_TRIAL_EPISODES = 3


class UnreportedKeys:
    def __init__(self, training: Training) -> None:
        self._training = training
        self._first_episode = training.counters.episodes
        plan, env = training.plan, training.plan.config.env
        self._measures = {name for name in plan.config.named_measures if name.startswith(INFO_SUM)}
        is_unchecked = env.spaces is not None or env.single_instance
        self._required = plan.info_keys if is_unchecked else []
        """The check before training has had no environment to try these on."""

    def count(self, report: Report) -> None:
        self._measures = {name for name in self._measures if name not in report.totals}

    def check(self) -> None:
        """Ends a run that would learn from such a key, and warns of any other."""
        episodes = self._training.counters.episodes - self._first_episode
        for key in self._required:
            if INFO_SUM + key in self._measures and episodes >= _TRIAL_EPISODES:
                raise RunError(
                    f"The run learns from {key} in `info`, and no step of {_TRIAL_EPISODES} "
                    "episodes has reported it. Report it at every step, even where it is 0."
                )
        if episodes > self._training.plan.config.evaluation.training_episodes:
            while self._measures:
                self._training.warnings.never_reported(self._measures.pop())
