"""The rules that import-linter cannot see."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import repertory
from repertory import algorithms, client, extend
from tests.programs import output, program

ROOT = Path(__file__).parent.parent


def sources(*folders):
    return [path for folder in folders for path in (ROOT / folder).rglob("*.py")]


def undocumented(names, page):
    """A name counts if code starts with the whole of it: `RunError` does not document `Run`."""
    manual = (ROOT / f"docs/{page}.md").read_text()
    return [name for name in names if not re.search(rf"(?<![\w`])`{name}\b", manual)]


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


def test_every_rpc_and_client_is_documented():
    protos = "".join(path.read_text() for path in ROOT.glob("proto/**/*.proto"))
    names = re.findall(r"rpc (\w+)", protos) + client.__all__
    assert len(names) > 20
    assert undocumented(names, "api") == []


def test_nothing_is_pickled():
    pickling = re.compile(r"pickle|torch\.(save|load)\(|multiprocessing")
    files = sources("repertory", "actor", "learner", "replay")
    assert [path for path in files if pickling.search(path.read_text())] == []


def test_every_public_name_exists_and_is_documented():
    assert [getattr(repertory, name).__name__ for name in repertory.__all__] == repertory.__all__
    assert [name for name in extend.__all__ if not hasattr(extend, name)] == []
    assert undocumented(repertory.__all__, "python") == []
    assert undocumented(extend.__all__, "extending") == []


def test_every_config_key_and_metric_is_documented():
    pages = ("config", "algorithms", "teams", "evolution", "outside", "experiments", "sparse")
    manual = "".join((ROOT / f"docs/{page}.md").read_text() for page in pages)
    keys = [f"algo.{k}" for n in algorithms.NAMES for k in algorithms.find(n).settings.model_fields]
    for name, field in repertory.Config.model_fields.items():
        inner = getattr(field.annotation, "model_fields", None)
        keys += [f"{name}.{key}" for key in inner] if inner else [name]
    assert [key for key in keys if f"`{key}`" not in manual] == []

    manual = (ROOT / "docs/metrics.md").read_text()
    code = "".join(path.read_text() for path in ROOT.glob("*/repertory_*/metrics.py"))
    names = re.findall(r'"(repertory_\w+)"', code)
    assert len(names) > 20
    assert [name for name in names if not re.search(rf"\b{name}(_total)?\b", manual)] == []
