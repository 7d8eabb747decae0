"""A real Prometheus, with the shipped config and rules, scrapes two runs of `repertory train`."""

import json
import math
import re
import urllib.parse
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from tests.builders import game
from tests.end_to_end.commands import PPO, Background, flags
from tests.monitoring.tools import MONITORING, dashboards, promtool, read
from tests.ports import free_address
from tests.programs import program
from tests.waiting import until

COMMON = {"steps": 10**9, "log_seconds": 0.2, "evaluation.every": 1000}
GAME = PPO | {"agents": {"teams": {"red": ["left"], "blue": ["right"]}}}
EVOLUTION = {
    "algo.name": "ga",
    "algo.population": 12,
    "collect.streams": 4,
    "env.kwargs": {"every": 5},
    "env.wrappers": ["gymnasium.wrappers:RecordEpisodeStatistics"],
}
RUNS = {"game": flags(game("Dials"), COMMON | GAME), "faulty": flags("Faulty", COMMON | EVOLUTION)}
# The game has nothing to show in these.
OF_THE_FAULTY_RUN = ("Alerts", "Generations", "The environment's numbers")


def get(address, path):
    with closing(HTTPConnection(address)) as connection:
        connection.request("GET", path)
        return connection.getresponse().read().decode()


class Prometheus:
    def __init__(self, targets):
        self.address = free_address()
        self.targets = targets

    def ask(self, path, **parameters):
        page = get(self.address, f"/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
        answer = json.loads(page)
        assert answer["status"] == "success", answer
        return answer["data"]

    def values(self, query, label="run"):
        result = self.ask("query", query=query)["result"]
        return {each["metric"].get(label): float(each["value"][1]) for each in result}


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    binary, folder = program("prometheus"), tmp_path_factory.mktemp("monitoring")
    with ExitStack() as cleanup:

        def start(name, *command):
            started = Background(folder / f"{name}.log", *command)
            cleanup.callback(started.process.wait)
            cleanup.callback(started.process.terminate)
            return started

        targets = {name: free_address() for name in RUNS}
        server = Prometheus(targets)
        config = read("prometheus-local.yml")
        config["global"] = {"scrape_interval": "3s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(MONITORING / name) for name in config["rule_files"]]
        config["scrape_configs"][0]["static_configs"] = [{"targets": list(targets.values())}]
        (folder / "prometheus.yml").write_text(json.dumps(config))
        start(
            "prometheus",
            binary,
            f"--config.file={folder}/prometheus.yml",
            f"--storage.tsdb.path={folder}/data",
            f"--web.listen-address={server.address}",
        )
        # It takes up its targets after five seconds, for which the runs would train in vain.
        until(lambda: server.ask("targets")["activeTargets"], (OSError, ValueError))
        for name, keys in RUNS.items():
            options = ["--actors", 1, "--metrics", targets[name], "--out", folder / name]
            run = start(name, "repertory", "train", *keys, *options)
            until(lambda run=run: "/metrics" in run.output or run.process.poll() is not None)
            assert f"http://{targets[name]}/metrics" in run.output
        training = "run:repertory_updates:rate1m > 0"
        until(lambda: server.values(training).keys() == RUNS.keys(), (OSError, ValueError))
        yield server


def test_every_dashboard_query_returns_data(prometheus):
    for panel in (panel for dashboard in dashboards() for panel in dashboard["panels"]):
        run = "faulty" if panel["title"] in OF_THE_FAULTY_RUN else "game"
        for target in panel["targets"]:
            query = target["expr"].replace("$run", run).replace("$__rate_interval", "40s")
            result = until(lambda query=query: prometheus.ask("query", query=query)["result"])
            named = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
            for series in result:
                assert math.isfinite(float(series["value"][1])), query
                assert named <= series["metric"].keys(), query


def test_selector_offers_each_run(prometheus):
    for dashboard in dashboards():
        [selector] = dashboard["templating"]["list"]
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", selector["query"]).groups()
        assert prometheus.values(metric, label).keys() == RUNS.keys()


def test_every_series_that_a_rule_reads_exists(prometheus):
    rules = " ".join(rule["expr"] for rule in read("rules.yml")["groups"][0]["rules"])
    selectors = set(re.findall(r"[\w:]*(?:repertory|process)_[\w:]+(?:{.*?})?", rules))
    assert len(selectors) > 20
    # Neither run has a buffer.
    for selector in selectors - {'repertory_learner_run_info{table="buffer"}'}:
        until(lambda selector=selector: prometheus.values(selector))
    [group] = prometheus.ask("rules")["groups"]
    assert [rule for rule in group["rules"] if rule["health"] != "ok"] == []


def test_only_the_faulty_run_is_found_at_fault(prometheus):
    def suspects(*alerts):
        return prometheus.values(f'ALERTS{{alertname=~"Repertory({"|".join(alerts)})"}}').keys()

    assert until(lambda: suspects("EnvironmentErrors")) == {"faulty"}
    until(lambda: not suspects("NoActors", "LearnerStalled", "LagTooHigh", "ReplayNearBudget"))
    assert "faulty" not in suspects("LearnerStarved")


def test_a_runs_address_has_all_its_services_on_one_valid_page(prometheus):
    processes = 'count by (service) (process_start_time_seconds{run="game"})'
    expected = {"actor": 1, "learner": 1, "replay": 1}
    until(lambda: prometheus.values(processes, "service") == expected)
    promtool("check", "metrics", page=get(prometheus.targets["game"], "/metrics"))
