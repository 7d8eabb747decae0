"""The monitoring files, and the programs that read them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
MONITORING = ROOT / "k8s/monitoring"


def installed(program):
    if not (path := shutil.which(program)):
        assert not os.environ.get("CI"), f"{program} is not installed"
        pytest.skip(f"{program} is not installed")
    return path


def promtool(*arguments, page=None):
    command = [installed("promtool"), *map(str, arguments)]
    result = subprocess.run(command, input=page, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def read(name):
    return yaml.safe_load((MONITORING / name).read_text())


def alert_names():
    return {rule["alert"] for rule in read("rules.yml")["groups"][0]["rules"] if "alert" in rule}


def dashboards():
    return [json.loads(path.read_text()) for path in MONITORING.glob("grafana/dashboards/*")]
