import re
import subprocess
import sys
from pathlib import Path

from tests.cli.folders import line, recorded, scored

DONE = {"status": "finished", "env_steps": 12000, "wall_seconds": 75.0, "best_return": 480.0}


def cells(text):
    return [re.split(r"\s{2,}", row) for row in text.splitlines()]


def test_table_tells_every_status_apart(command):
    metrics = [scored(1000, 30.0), line("training", 3000), scored(2000, 20.0)]
    recorded("runs/a-10", summary=DONE, env="/code/my.py:Mine", seed=7, name="td3")
    recorded("runs/a-2", metrics, summary={"status": "failed", "env_steps": 2500})
    recorded("runs/b/stopped", summary=DONE | {"status": "interrupted", "best_return": None})
    with recorded("runs/c", metrics).metrics.open("a") as file:
        file.write('{"kind": "training", "env_steps": 4')
    with recorded("runs/d", metrics).lock("learner"):
        table = cells(command("runs").out)
    assert table == [
        ["folder", "environment", "algorithm", "seed", "steps", "score", "status", "time"],
        ["runs/a-2", "Maze-v0", "ppo", "0", "2,500", "30.0", "failed", "30 s"],
        ["runs/a-10", "Mine", "td3", "7", "12,000", "480.0", "finished", "1 min 15 s"],
        ["runs/b/stopped", "Maze-v0", "ppo", "0", "12,000", "-", "interrupted", "1 min 15 s"],
        ["runs/c", "Maze-v0", "ppo", "0", "3,000", "30.0", "killed", "30 s"],
        ["runs/d", "Maze-v0", "ppo", "0", "3,000", "30.0", "training", "30 s"],
    ]


def test_damaged_and_foreign_folders_hide_no_run(command):
    recorded("runs/a").config.write_text("env: [")
    (recorded("runs/b").path / "summary.json").write_text("{")
    recorded("runs/foreign/inner", summary=DONE)
    Path("runs/foreign/run.json").write_text("[1]")
    Path("runs/loop").symlink_to(".")
    printed = command("runs")
    assert [(row[0], row[6]) for row in cells(printed.out)[1:]] == [
        ("runs/b", "damaged"),
        ("runs/foreign/inner", "finished"),
    ]
    for file in ("a/config.yaml", "b/summary.json", "foreign/run.json"):
        assert file in printed.err


def test_listing_writes_nothing(command):
    folder = recorded("mine", [line("training", 100)]).path

    def state():
        return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}

    before = state()
    assert "killed" in command("runs", folder).out
    assert state() == before


def test_no_runs_is_no_error_but_a_wrong_folder_is(command):
    assert "repertory train" in command("runs").out
    assert "typo is no folder" in command("runs", "typo", status=2).err


def test_listing_loads_no_heavy_library(tmp_path):
    recorded(tmp_path / "runs/a", summary=DONE)
    code = (
        "import sys; from repertory.cli.app import app; app(['runs'], standalone_mode=False);"
        "print({'torch', 'matplotlib', 'av', 'pygame', 'numpy'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=tmp_path)
    assert "runs/a" in printed
    assert printed.endswith("set()\n")
