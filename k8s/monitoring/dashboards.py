"""The Grafana dashboards. Run this file to write them to grafana/dashboards/."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent / "grafana/dashboards"

_SOURCE = {"type": "prometheus", "uid": "prometheus"}
_GRID_WIDTH = 24


@dataclass(frozen=True)
class Panel:
    title: str
    description: str
    queries: dict[str, str]
    """By legend."""
    unit: str = "short"
    shows_names: bool = False
    """For a headline whose news is in its labels."""


@dataclass(frozen=True)
class Dashboard:
    title: str
    headlines: list[Panel]
    """Values of the moment, in one row at the top."""
    charts: list[Panel]


def of(metric: str, *matchers: str) -> str:
    return metric + "{" + ",".join(['run="$run"', *matchers]) + "}"


def rate(metric: str, *matchers: str) -> str:
    return f"rate({of(metric, *matchers)}[$__rate_interval])"


def highest(labels: str, query: str) -> str:
    return f"max by ({labels}) ({query})"


def learner(name: str, labels: str = "run") -> str:
    """A gauge of the learner, as one line across its restarts."""
    return highest(labels, of(f"repertory_learner_{name}"))


def by_hop(metric: str) -> str:
    return f"sum by (hop) ({rate(f'repertory_replay_{metric}_total')})"


RETURN = Panel(
    "Return",
    "The mean of the last training episodes, the latest evaluation, and the best one.",
    {"{{kind}}": learner("return", "kind")},
)
SPEED = Panel(
    "Steps per second",
    "Environment steps over all actors, as they are taken.",
    {"steps": of("run:repertory_env_steps:rate1m")},
)
BOTTLENECK = Panel(
    "Limited by",
    "The learner if it waits for under 15% of its time, else replay if a shard is busy for over "
    "80% of it, else the network if copies wait for what is under way, else the actors.",
    {"{{stage}}": of("run_stage:repertory_bottleneck")},
    shows_names=True,
)
ALERTS = Panel(
    "Alerts",
    "docs/monitoring.md gives the remedy for each.",
    {"{{alertname}} ({{alertstate}})": of("ALERTS")},
    shows_names=True,
)

LEARNING = Dashboard(
    "Learning",
    headlines=[
        RETURN,
        Panel("Budget spent", "", {"spent": learner("progress_ratio")}, "percentunit"),
        SPEED,
        BOTTLENECK,
        ALERTS,
    ],
    charts=[
        RETURN,
        Panel(
            "Losses",
            "Of the latest gradient step.",
            {"{{name}}": highest("name", of("repertory_learner_training", 'name=~".*loss"'))},
        ),
        Panel(
            "Diagnostics",
            "The algorithm's other numbers. Click a name to see it on its own scale.",
            {"{{name}}": highest("name", of("repertory_learner_training", 'name!~".*loss"'))},
        ),
        Panel(
            "Distance of each layer",
            "From its initial and its previous weights. A layer that stays at 0 is not learning.",
            {"{{layer}} from {{origin}}": learner("weight_distance", "layer, origin")},
        ),
        Panel(
            "Policy lag",
            "How many versions old a block's weights are on reaching the learner, on average.",
            {"lag": of("run:repertory_policy_lag_versions:mean1m")},
        ),
        Panel(
            "The environment's numbers",
            "Only if its info holds any.",
            {"{{name}}": learner("env_info", "name")},
        ),
        Panel(
            "Agents and teams",
            "Their mean returns. Only in a game.",
            {
                "{{agent}} {{kind}}": learner("agent_return", "agent, kind"),
                "team {{team}} {{kind}}": learner("team_return", "team, kind"),
            },
        ),
        Panel(
            "Generations",
            "The scores of the latest one. Only in evolution.",
            {"{{kind}}": learner("generation_score", "kind")},
        ),
    ],
)

THROUGHPUT = Dashboard(
    "Throughput",
    headlines=[
        BOTTLENECK,
        SPEED,
        Panel("Updates per second", "Gradient steps.", {"": of("run:repertory_updates:rate1m")}),
        Panel(
            "Actors without a slot",
            "They only take jobs. While there are any, more actors collect no faster.",
            {"": f"sum({of('repertory_actor_slots')} == bool 0)"},
        ),
    ],
    charts=[
        Panel(
            "The learner's time",
            "While it waits, another stage limits the speed. Spare updates count as waiting.",
            {"{{stage}}": of("run_stage:repertory_learner_time:ratio")},
            "percentunit",
        ),
        Panel(
            "The actors' time",
            "They wait for the learner, or for the slowest among them.",
            {"{{stage}}": of("run_stage:repertory_actor_time:ratio")},
            "percentunit",
        ),
        Panel(
            "Flow",
            "Steps into the table, rows out of it, and spare updates, per second.",
            {
                "steps taken": f"sum({rate('repertory_replay_steps_taken_total')})",
                "steps stored": f"sum({rate('repertory_replay_inserted_steps_total')})",
                "rows sampled": f"sum({rate('repertory_replay_sampled_rows_total')})",
                "spare updates": f"max({rate('repertory_learner_spare_updates_total')})",
            },
        ),
        Panel(
            "Load of each shard",
            "A shard has one thread, so it is saturated as its two lines add up to 100%.",
            {
                "{{instance}} computing": rate("process_cpu_seconds_total", 'service="replay"'),
                "{{instance}} waiting for Redis": rate("repertory_replay_redis_wait_seconds_total"),
            },
            "percentunit",
        ),
        Panel(
            "Limiter",
            "Near 0 the learner waits for this shard, and higher up its actors run ahead.",
            {"{{instance}}": of("repertory_replay_limiter_fill_ratio")},
            "percentunit",
        ),
        Panel(
            "Copies without credit",
            "The share of their time. While it is high, more copies or actors cannot help.",
            {"{{instance}}": of("repertory_replay_copies_held_ratio")},
            "percentunit",
        ),
        Panel(
            "Bytes on each hop",
            "Inserts go from the actors to the replay service, and fetches on to the learner.",
            {"{{hop}}": by_hop("hop_bytes"), "weights {{hop}}": by_hop("weights_bytes")},
            "Bps",
        ),
        Panel(
            "Time on each hop",
            "Seconds in transit per second. A link that is always in use counts 1, and those of "
            "all actors and shards add up.",
            {"{{hop}}": by_hop("hop_seconds"), "weights {{hop}}": by_hop("weights_seconds")},
        ),
    ],
)

FLEET = Dashboard(
    "Fleet",
    headlines=[
        ALERTS,
        Panel(
            "Processes that answer",
            "Of several learners, only the first is counted.",
            {"{{service}}": f"count by (service) ({of('process_start_time_seconds')})"},
        ),
        Panel(
            "Epoch",
            "It rises whenever the learner, the replay service or Redis starts again.",
            {"": f"max({of('repertory_replay_epoch')})"},
        ),
    ],
    charts=[
        Panel(
            "The slowest copies",
            "Their mean step, or their current one if that is longer. One that hangs keeps rising.",
            {"{{copy}} of {{actor}}": f"topk(5, {of('repertory_replay_slowest_copy_seconds')})"},
            "s",
        ),
        Panel(
            "The slowest actors",
            "The time from one step of a copy to its next, with all the waiting between.",
            {"{{actor}}": f"topk(5, {of('repertory_replay_slowest_actor_seconds')})"},
            "s",
        ),
        Panel(
            "Actors of each shard",
            "A shard without one stalls the run.",
            {"{{instance}}": of("repertory_replay_actors")},
        ),
        Panel(
            "Environment errors",
            "The share of episodes that ended in one, over 10 minutes.",
            {"errors": of("run:repertory_env_faults:ratio10m")},
            "percentunit",
        ),
        Panel(
            "Blocks and reconnections",
            "Per second. Blocks that are not stored follow a lost connection or a new epoch.",
            {
                "blocks {{fate}}": f"sum by (fate) ({rate('repertory_replay_blocks_total')})",
                "reconnections": f"sum({rate('repertory_actor_reconnects_total')})",
            },
        ),
        Panel(
            "Table",
            "In rows. A buffer fills and stays full.",
            {
                "stored": f"sum({of('repertory_replay_table_rows')})",
                "capacity": f"sum({of('repertory_replay_table_capacity_rows')})",
            },
        ),
        Panel(
            "Cores",
            "Of each service's busiest process.",
            {"{{service}}": highest("service", rate("process_cpu_seconds_total"))},
        ),
        Panel(
            "Memory",
            "Of each service's largest process, and of the table in Redis.",
            {
                "{{service}}": highest("service", of("process_resident_memory_bytes")),
                "table": f"sum({of('repertory_replay_table_bytes')})",
            },
            "bytes",
        ),
    ],
)


def _panel(panel: Panel, is_headline: bool, x: int, y: int, w: int, h: int) -> dict[str, Any]:
    targets = [
        {
            "refId": chr(ord("A") + index),
            "expr": query,
            "legendFormat": legend,
            "instant": is_headline,
            "range": not is_headline,
        }
        for index, (legend, query) in enumerate(panel.queries.items())
    ]
    headline = {
        "textMode": "name" if panel.shows_names else "auto",
        "colorMode": "none",
        "reduceOptions": {"calcs": ["lastNotNull"]},
    }
    chart = {"legend": {"showLegend": True}, "tooltip": {"mode": "multi"}}
    return {
        "type": "stat" if is_headline else "timeseries",
        "title": panel.title,
        "description": panel.description,
        "gridPos": {"x": x, "y": y, "w": w, "h": h},
        "datasource": _SOURCE,
        "targets": targets,
        "fieldConfig": {"defaults": {"unit": panel.unit, "noValue": "None"}, "overrides": []},
        "options": headline if is_headline else chart,
    }


def _json(dashboard: Dashboard) -> str:
    count, half = len(dashboard.headlines), _GRID_WIDTH // 2
    edges = [index * _GRID_WIDTH // count for index in range(count + 1)]
    panels = [
        _panel(panel, is_headline=True, x=edges[i], y=0, w=edges[i + 1] - edges[i], h=4)
        for i, panel in enumerate(dashboard.headlines)
    ] + [
        _panel(panel, is_headline=False, x=i % 2 * half, y=4 + i // 2 * 8, w=half, h=8)
        for i, panel in enumerate(dashboard.charts)
    ]
    selector = {
        "name": "run",
        "label": "Run",
        "type": "query",
        "datasource": _SOURCE,
        "query": "label_values(repertory_replay_actors, run)",
        "refresh": 2,  # Whenever the time range changes.
        "sort": 1,
    }
    others = {"type": "dashboards", "tags": ["repertory"], "includeVars": True, "keepTime": True}
    content = {
        "uid": f"repertory-{dashboard.title.lower()}",
        "title": dashboard.title,
        "tags": ["repertory"],
        "schemaVersion": 39,
        "time": {"from": "now-30m", "to": "now"},
        "refresh": "10s",
        "graphTooltip": 1,  # One crosshair over all charts.
        "links": [others],
        "templating": {"list": [selector]},
        "panels": [{"id": number, **panel} for number, panel in enumerate(panels, start=1)],
    }
    return json.dumps(content, indent=2) + "\n"


def files() -> dict[str, str]:
    return {f"{each.title.lower()}.json": _json(each) for each in (LEARNING, THROUGHPUT, FLEET)}


if __name__ == "__main__":
    for name, text in files().items():
        (FOLDER / name).write_text(text)
