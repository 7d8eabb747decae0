"""The monitoring files, and the programs that read them."""

import json
from pathlib import Path

import yaml

from tests.programs import output, program

ROOT = Path(__file__).parents[2]
MONITORING = ROOT / "k8s/monitoring"


def promtool(*arguments, page=None):
    output(program("promtool"), *arguments, input=page)


def read(name):
    return yaml.safe_load((MONITORING / name).read_text())


def alert_names():
    return {rule["alert"] for rule in read("rules.yml")["groups"][0]["rules"] if "alert" in rule}


def dashboards():
    return [json.loads(path.read_text()) for path in MONITORING.glob("grafana/dashboards/*")]
