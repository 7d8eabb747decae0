"""promtool plays made-up runs to the real rules, each beside a healthy run."""

import json
from typing import NamedTuple

import pytest

from tests.monitoring.tools import MONITORING, alert_names, promtool

STEP_SECONDS = 30
GONE = None

ACTIVE = "repertory_replay_run_active{}"
ACTORS = "repertory_replay_actors{}"
OTHER_SHARDS_ACTORS = 'repertory_replay_actors{instance="replay-1"}'
ROWS = "repertory_replay_table_rows{}"
CAPACITY = "repertory_replay_table_capacity_rows{}"
REPLAY_CPU = 'process_cpu_seconds_total{service="replay"}'
EPISODES = "repertory_actor_episodes_total{}"
FAULTS = "repertory_actor_env_faults_total{}"
JOBS = 'repertory_actor_time_seconds_total{stage="jobs"}'
TAKEN = "repertory_replay_steps_taken_total{}"
AT_WORK = "repertory_replay_copies_at_work{}"
PRESENT = 'repertory_replay_devices{state="present"}'
AWAY = 'repertory_replay_devices{state="away"}'
SETS_PACE = "repertory_replay_simulator_sets_pace{}"
NETWORK = 'repertory_replay_bottleneck{stage="network"}'
STEPS = "repertory_learner_env_steps_total{}"
UPDATES = "repertory_learner_updates_total{}"
WAITING = 'repertory_learner_time_seconds_total{stage="waiting"}'
UPDATING = 'repertory_learner_time_seconds_total{stage="update"}'
BLOCKS = "repertory_learner_policy_lag_versions_count{}"
LAG = "repertory_learner_policy_lag_versions_sum{}"
RETURN = 'repertory_learner_return{kind="training"}'
LOWEST = 'repertory_learner_training_return{statistic="lowest"}'
HIGHEST = 'repertory_learner_training_return{statistic="highest"}'
DEVIATION = 'repertory_learner_training_return{statistic="deviation"}'
QUEUE = 'repertory_learner_run_info{table="queue"}'

# A counter's number is its rise per second.
HEALTHY = {
    ACTIVE: 1,
    ACTORS: 2,
    OTHER_SHARDS_ACTORS: 2,
    ROWS: 500,
    CAPACITY: 1000,
    REPLAY_CPU: 0.2,
    EPISODES: 9,
    FAULTS: 0,
    JOBS: 0.1,
    TAKEN: 1000,
    AT_WORK: 0,
    PRESENT: 0,
    AWAY: 0,
    SETS_PACE: 0,
    NETWORK: 0,
    STEPS: 1000,
    UPDATES: 10,
    WAITING: 0.1,
    UPDATING: 0.9,
    BLOCKS: 4,
    LAG: 4,
    RETURN: -210,
    LOWEST: -1200,
    HIGHEST: -200,
    DEVIATION: 100,
    QUEUE: 1,
    "repertory_learner_weights_version{}": 7,
    "repertory_learner_shard_budget_rows{}": 1000,
}
BUFFER = {QUEUE: GONE, 'repertory_learner_run_info{table="buffer"}': 1}
IDLE = {STEPS: 0, UPDATES: 0, BLOCKS: 0, LAG: 0, EPISODES: 0, WAITING: 1, UPDATING: 0}
IDLE |= {TAKEN: 0, JOBS: 0}
STARVED = {WAITING: 0.9, UPDATING: 0.1}
SLOW = IDLE | {TAKEN: 2, AT_WORK: 4, SETS_PACE: 1}
NO_LEARNER = {series: GONE for series in HEALTHY if "_learner_" in series}
EVOLUTION = STARVED | {QUEUE: GONE, 'repertory_learner_run_info{table="none"}': 1}
EVOLUTION |= {ROWS: 0, CAPACITY: 0, JOBS: 1}


class Alert(NamedTuple):
    name: str
    severity: str
    summary: str
    instance: str = ""


STALLED = Alert(
    "RepertoryLearnerStalled",
    "critical",
    "The learner of ours is gone, or has done nothing for 10 minutes.",
)
COLLAPSED = Alert(
    "RepertoryReturnCollapsed", "warning", "The return of ours is 600 below its highest."
)
TROUBLES = {
    "one shard has no actor": (
        IDLE | {OTHER_SHARDS_ACTORS: 0},
        Alert(
            "RepertoryNoActors",
            "critical",
            "ours waits, since no actor is connected to replay-1.",
            instance="replay-1",
        ),
    ),
    "the only device is away": (
        IDLE | {AWAY: 1},
        Alert(
            "RepertoryNoDevices", "warning", "ours waits, since none of its devices is in touch."
        ),
    ),
    "the learner has died beside a device": (IDLE | NO_LEARNER | {PRESENT: 1}, STALLED),
    "the learner is frozen": (IDLE | {WAITING: 0}, STALLED),
    "the learner has died": (NO_LEARNER, STALLED),
    "the learner is frozen beside a slow simulator": (SLOW | {WAITING: 0}, STALLED),
    "the learner has died beside a slow simulator": (SLOW | NO_LEARNER, STALLED),
    "every copy is past its time limit": (SLOW | {TAKEN: 0, AT_WORK: 0}, STALLED),
    "Redis is lost": (IDLE | {ACTIVE: 0, AT_WORK: 4}, STALLED),
    "evolution's actors are frozen": (EVOLUTION | IDLE | {JOBS: 0}, STALLED),
    "the actors are slow": (
        STARVED,
        Alert(
            "RepertoryLearnerStarved", "warning", "The learner of ours waits for 90% of its time."
        ),
    ),
    "a queue's blocks are old": (
        {LAG: 24},
        Alert(
            "RepertoryLagTooHigh",
            "warning",
            "ours trains on-policy on blocks that are 6 versions old.",
        ),
    ),
    "a buffer's bytes run out": (
        BUFFER | {ROWS: 380, CAPACITY: 400},
        Alert(
            "RepertoryReplayNearBudget",
            "info",
            "ours is about to use up replay.bytes, short of replay.rows.",
        ),
    ),
    "episodes fail": (
        {FAULTS: 1},
        Alert(
            "RepertoryEnvironmentErrors", "warning", "10% of the episodes of ours end in an error."
        ),
    ),
    "a negative return falls": ({RETURN: -800}, COLLAPSED),
    "a positive return falls": ({LOWEST: 20, HIGHEST: 1000, RETURN: 400}, COLLAPSED),
}
HARMLESS = {
    "the run has ended": NO_LEARNER | {ACTIVE: 0, ACTORS: 0, OTHER_SHARDS_ACTORS: 0},
    "the run has ended, and its actors stay": NO_LEARNER | {ACTIVE: 0, FAULTS: 1},
    "a buffer warms up": BUFFER | {UPDATES: 0, WAITING: 1, UPDATING: 0},
    "a buffer is trained on between rare blocks": BUFFER | {STEPS: 0},
    "a buffer holds all its rows": BUFFER | {ROWS: 990, CAPACITY: 990},
    "a buffer has bytes left": BUFFER | {ROWS: 100, CAPACITY: 400},
    "a buffer's blocks are old": BUFFER | {LAG: 400},
    "a queue is full": {ROWS: 400, CAPACITY: 400},
    "evolution's learner waits": EVOLUTION,
    "a generation takes long": EVOLUTION | IDLE | {JOBS: 1},
    "a slow simulator takes long to fill a block": SLOW | {AT_WORK: 0},
    "a step or a reset takes many minutes": SLOW | {TAKEN: 0},
    "the learner waits for a slow simulator": STARVED | {SETS_PACE: 1},
    "one device pauses, and another is away": IDLE | {PRESENT: 1, AWAY: 1},
    "the last evaluation takes long": IDLE | {JOBS: 0.01},
    "an episode fails now and then": {FAULTS: 0.01},
    "the return dips": {RETURN: -600},
    "nothing has been learned yet": {LOWEST: -1220, HIGHEST: -1180, RETURN: -1220},
}


def series_of(run, phases):
    """Each phase is its minutes, and how it differs from a healthy run."""
    steps = [HEALTHY | change for minutes, change in phases for _ in range(minutes * 2)]
    for series in set().union(*steps):
        name, labels = series.split("{")
        is_counter, total, values = name.endswith(("_total", "_sum", "_count")), 0, []
        for value in (step.get(series) for step in steps):
            total = total + value * STEP_SECONDS if value is not GONE else 0
            values.append("stale" if value is GONE else f"{total if is_counter else value:f}")
        yield {"series": f'{name}{{run="{run}",{labels}', "values": " ".join(values)}


def expect(minute, query, *labels):
    samples = [{"labels": each, "value": 1} for each in labels]
    return {"eval_time": f"{minute}m", "expr": query, "exp_samples": samples}


def firing(minute, *alerts):
    labels = [f'{{alertname="{alert.name}",run="ours"}}' for alert in alerts]
    return expect(minute, 'count by (alertname, run) (ALERTS{alertstate="firing"})', *labels)


@pytest.fixture
def play(tmp_path):
    def play(phases, **expectations):
        interval, minutes = f"{STEP_SECONDS}s", sum(minutes for minutes, _ in phases)
        series = [*series_of("ours", phases), *series_of("other", [(minutes, {})])]
        content = {
            "rule_files": [str(MONITORING / "rules.yml")],
            "evaluation_interval": interval,
            "tests": [{"interval": interval, "input_series": series, **expectations}],
        }
        (tmp_path / "test.yml").write_text(json.dumps(content))
        promtool("test", "rules", tmp_path / "test.yml")

    return play


@pytest.mark.parametrize(("trouble", "alert"), TROUBLES.values(), ids=TROUBLES)
def test_lasting_trouble_fires_its_alert_and_no_other_until_it_is_over(play, trouble, alert):
    labels = {"run": "ours", "severity": alert.severity, "instance": alert.instance}
    told = {
        "exp_labels": {name: value for name, value in labels.items() if value},
        "exp_annotations": {"summary": alert.summary},
    }
    play(
        [(5, {}), (20, trouble), (12, {})],
        promql_expr_test=[firing(5), firing(24, alert), firing(36)],
        alert_rule_test=[{"eval_time": "24m", "alertname": alert.name, "exp_alerts": [told]}],
    )


def test_every_alert_is_among_those():
    assert {alert.name for _, alert in TROUBLES.values()} == alert_names()


@pytest.mark.parametrize("change", HARMLESS.values(), ids=HARMLESS)
def test_what_is_by_design_fires_nothing(play, change):
    play([(5, {}), (20, change)], promql_expr_test=[firing(minute) for minute in range(25)])


@pytest.mark.parametrize(
    ("change", "stage"),
    [
        ({REPLAY_CPU: 0.9}, "learner"),
        (STARVED | {REPLAY_CPU: 0.9}, "replay"),
        (STARVED | {NETWORK: 1}, "network"),
        (STARVED, "actors"),
    ],
)
def test_one_stage_is_named_as_the_bottleneck(play, change, stage):
    query = 'count by (stage) (run_stage:repertory_bottleneck{run="ours"})'
    play([(3, change)], promql_expr_test=[expect(2, query, f'{{stage="{stage}"}}')])


def test_speed_goes_by_steps_taken(play):
    query = 'run:repertory_env_steps:rate1m{run="ours"} == bool 2'
    play([(3, SLOW)], promql_expr_test=[expect(2, query, '{run="ours"}')])
