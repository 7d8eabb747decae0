"""Takes the run's numbers when they are due, for its records, Prometheus and the log."""

import logging
import math
from collections.abc import Iterable

import numpy as np

from repertory.accelerate.packing import download
from repertory.config.measures import INFO, OVER_EPISODES, by_measure
from repertory.envs.outputs.infos import MAX_NAME, MAX_TOTALS
from repertory.extend.interface import Buffer, Queue, Trials
from repertory.runs.checkpoint import Checkpoint
from repertory.system.text import encodable
from repertory.v1.experience_pb2 import Report
from repertory_learner import metrics
from repertory_learner.periods import Milestones, Timer
from repertory_learner.reporting.distances import Distances
from repertory_learner.reporting.rates import Rates
from repertory_learner.reporting.records import Records
from repertory_learner.reporting.unreported import UnreportedKeys
from repertory_learner.training import Training

log = logging.getLogger(__name__)

_TABLES = ((Queue, "queue"), (Buffer, "buffer"), (Trials, "none"))


class Reporter:
    def __init__(
        self, training: Training, records: Records, rates: Rates, initial: Checkpoint | None
    ) -> None:
        config = training.plan.config
        self.diagnostics: dict[str, float] = {}
        self._training = training
        self._records = records
        self._rates = rates
        self._timer = Timer(config.log_seconds)
        self._milestones = Milestones(config.log_steps, training.counters.env_steps)
        self._distances = Distances(training.trainer, initial.parts["trainer"] if initial else None)
        self._measured_version = training.counters.version
        self._unreported = UnreportedKeys(training)
        self._totals: dict[str, tuple[float, int]] = {}
        self._lowest_return, self._highest_return = math.inf, -math.inf
        algorithm = config.algo.name.rpartition(":")[2]
        table = next(name for kind, name in _TABLES if isinstance(training.plan.table, kind))
        metrics.RUN.labels(algorithm, table).set(1)
        metrics.SHARD_BUDGET.set(config.replay.rows // config.replay.shards)

    def count(self, reports: Iterable[Report]) -> None:
        for report in reports:
            self._unreported.count(report)
            for name, total in report.totals.items():
                if name.startswith(OVER_EPISODES):
                    continue
                has_room = name in self._totals or len(self._totals) < MAX_TOTALS
                if has_room and len(name) <= MAX_NAME and math.isfinite(total.sum):
                    before = self._totals.get(name, (0.0, 0))
                    self._totals[name] = (before[0] + total.sum, before[1] + total.count)
        self._unreported.check()

    def advance(self) -> None:
        if self._milestones.passed(self._training.counters.env_steps) or self._timer.rings():
            self.write()

    def write(self) -> None:
        counters, progress = self._training.counters, self._rates.progress()
        latest = download(self._training.latest_metrics)
        values = {name: float(value) for name, value in latest.items()}
        for name, value in values.items():
            metrics.TRAINING.labels(encodable(name)).set(value)
        metrics.PROGRESS.set(progress.fraction)
        if counters.mean_return is not None:
            metrics.RETURN.labels("training").set(counters.mean_return)
            self._show_range(counters.mean_return, counters.recent_returns)
        pace = {
            "mean_return": counters.mean_return,
            "steps_per_second": progress.steps_per_second,
            "waiting_share": progress.waiting_share,
            "max_policy_lag": counters.max_policy_lag,
        }
        parts, measures = self._training.recent_parts, self._training.recent_measures
        metrics.show_parts("training", parts)
        metrics.show_measures("training", measures)
        own = {name: x for name, x in by_measure(measures).items() if not name.startswith(INFO)}
        self.diagnostics = values
        self._records.training(vars(counters), pace | own | values | self._reported_means(), parts)
        if counters.version != self._measured_version:
            self._measured_version = counters.version
            self._write_distances()
        shown = "-" if counters.mean_return is None else f"{counters.mean_return:.1f}"
        log.info(
            "%d steps, %.0f/s, return %s", counters.env_steps, progress.steps_per_second, shown
        )

    def _show_range(self, mean: float, returns: list[float]) -> None:
        """What a fall of the return is measured against."""
        if len(returns) < self._training.plan.config.evaluation.training_episodes:
            return  # A lucky first episode would stand as the highest mean.
        self._lowest_return = min(self._lowest_return, mean)
        self._highest_return = max(self._highest_return, mean)
        metrics.TRAINING_RETURN.labels("lowest").set(self._lowest_return)
        metrics.TRAINING_RETURN.labels("highest").set(self._highest_return)
        metrics.TRAINING_RETURN.labels("deviation").set(float(np.std(returns)))

    def _reported_means(self) -> dict[str, float]:
        """Of the environment's own numbers, since the last line."""
        means = {name: total / count for name, (total, count) in self._totals.items() if count}
        self._totals = dict.fromkeys(self._totals, (0.0, 0))
        for name, mean in means.items():
            metrics.ENV_INFO.labels(name).set(mean)
        return means

    def _write_distances(self) -> None:
        distances = self._distances.measure()
        self._records.weights(vars(self._training.counters), distances)
        for key, layers in distances.items():
            for layer, distance in layers.items():
                metrics.DISTANCE.labels(encodable(layer), key.removeprefix("from_")).set(distance)
