"""The learner's Prometheus metrics."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from prometheus_client import Counter, Gauge, Histogram

from repertory.config.measures import by_measure
from repertory.system.text import encodable
from repertory.transport.pieces import meters
from repertory_learner.capped_gauge import CappedGauge

STEPS = Counter("repertory_learner_env_steps", "Environment steps counted by this process.")
EPISODES = Counter("repertory_learner_episodes", "Training episodes counted by this process.")
UPDATES = Counter("repertory_learner_updates", "Gradient steps taken by this process.")
SPARE_UPDATES = Counter(
    "repertory_learner_spare_updates", "Gradient steps that it took only as it had time to spare."
)
PROGRESS = Gauge("repertory_learner_progress_ratio", "Share of the run's budget that is spent.")
VERSION = Gauge("repertory_learner_weights_version", "Version of the newest weights.")
(WEIGHTS_TO_REPLAY,) = meters("learner", "learner_to_replay")
RUN = Gauge(
    "repertory_learner_run_info",
    "Always 1. `table` is queue, buffer or none.",
    ["algorithm", "table"],
)
SHARD_BUDGET = Gauge("repertory_learner_shard_budget_rows", "Each shard's share of replay.rows.")
RETURN = Gauge(
    "repertory_learner_return",
    "Mean return. `kind` is training (the last episodes), evaluation (the latest) or best.",
    ["kind"],
)
_MEASURE = CappedGauge(
    "repertory_learner_measure",
    "The success rate, and numbers in info at the episodes' last steps. `kind` is as for returns.",
    ["kind", "measure"],
)
_SCENARIO = CappedGauge(
    "repertory_learner_scenario", "The latest evaluation of each scenario.", ["scenario", "measure"]
)
STAGE = Gauge("repertory_learner_stage", "The curriculum's stage, from 1, or 0 without one.")
_CUT_EPISODES = Gauge(
    "repertory_learner_cut_episodes",
    "Episodes of the latest evaluation that were cut at evaluation.max_episode_steps.",
)
TRAINING_RETURN = Gauge(
    "repertory_learner_training_return",
    "Of the last training episodes: the lowest and highest mean, and the standard deviation.",
    ["statistic"],
)
_AGENT_RETURN = CappedGauge(
    "repertory_learner_agent_return", "Each agent's mean return in a game.", ["kind", "agent"]
)
_TEAM_RETURN = CappedGauge(
    "repertory_learner_team_return", "The mean over each named team's agents.", ["kind", "team"]
)
GENERATION_SCORE = Gauge(
    "repertory_learner_generation_score", "The latest generation's best, mean and worst.", ["kind"]
)
TRAINING = CappedGauge(
    "repertory_learner_training", "Losses and other numbers from the latest update.", ["name"]
)
ENV_INFO = CappedGauge(
    "repertory_learner_env_info", "Recent means of the numbers in the environment's info.", ["name"]
)
DISTANCE = Gauge(
    "repertory_learner_weight_distance",
    "How far a layer has moved. `origin` is initial or previous.",
    ["layer", "origin"],
)
LAG = Histogram(
    "repertory_learner_policy_lag_versions",
    "How many versions old each block's weights were when the learner heard of it.",
    buckets=[0, 1, 2, 4, 8, 16, 32, 64],
)

_TIME = Counter(
    "repertory_learner_time_seconds",
    "Time by `stage`: update, publish, checkpoint or waiting, which includes spare updates.",
    ["stage"],
)
UPDATE_TIME = _TIME.labels("update")
PUBLISH_TIME = _TIME.labels("publish")
CHECKPOINT_TIME = _TIME.labels("checkpoint")
WAIT_TIME = _TIME.labels("waiting")


def show_measures(kind: str, result: Mapping[str, Any]) -> None:
    for measure, value in by_measure(result).items():
        gauge = RETURN.labels(kind) if measure == "return" else _MEASURE.labels(kind, measure)
        gauge.set(value)


def show_evaluation(
    latest: Mapping[str, Any], best: Mapping[str, Any], scenarios: Mapping[str, Mapping[str, Any]]
) -> None:
    show_measures("evaluation", latest)
    show_measures("best", best)
    _CUT_EPISODES.set(latest.get("cut_episodes", 0))
    for name, result in scenarios.items():
        for measure, value in by_measure(result).items():
            _SCENARIO.labels(encodable(name), measure).set(value)


def show_parts(kind: str, parts: Mapping[str, Any]) -> None:
    for group, gauge in (("agents", _AGENT_RETURN), ("teams", _TEAM_RETURN)):
        for name, value in parts.get(group, {}).items():
            gauge.labels(kind, encodable(name)).set(value)


@contextmanager
def timing(stage: Counter) -> Iterator[None]:
    started = time.monotonic()
    yield
    stage.inc(time.monotonic() - started)
