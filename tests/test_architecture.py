"""The rules that import-linter cannot see."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import repertory
from repertory import algorithms, extend
from tests.programs import output, program

ROOT = Path(__file__).parent.parent


def sources(*folders):
    return [path for folder in folders for path in (ROOT / folder).rglob("*.py")]


def test_launcher_and_replay_service_load_no_torch():
    code = (
        "import sys, repertory.cli.app, repertory_replay.__main__, repertory.client;"
        "from repertory import train;"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_services_name_no_algorithm():
    names = re.compile(rf"\b({'|'.join(algorithms.NAMES)})\b", re.IGNORECASE)
    files = sources("actor", "learner", "replay")
    assert len(files) > 10
    assert [path for path in files if names.search(path.read_text())] == []


@pytest.mark.slow
def test_protos_pass_buf_lint():
    assert output(program("buf"), "lint", ROOT / "proto") == ""


@pytest.mark.slow
def test_workflows_pass_actionlint():
    workflows = list(ROOT.glob(".github/workflows/*.yml"))
    assert workflows
    assert output(program("actionlint"), *workflows) == ""


def test_nothing_is_pickled():
    pickling = re.compile(r"pickle|torch\.(save|load)\(|multiprocessing")
    files = sources("repertory", "actor", "learner", "replay")
    assert [path for path in files if pickling.search(path.read_text())] == []


def test_every_public_name_exists():
    assert [getattr(repertory, name).__name__ for name in repertory.__all__] == repertory.__all__
    assert [name for name in extend.__all__ if not hasattr(extend, name)] == []
