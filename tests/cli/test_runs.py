import re
import subprocess
import sys
from pathlib import Path

from tests.cli.folders import line, recorded, scored

DONE = {"status": "finished", "env_steps": 12000, "wall_seconds": 75.0, "best_return": 480.0}
DONE |= {"scored_on": "fresh", "scored_episodes": 100, "ci95": 4.5, "failed_episodes": 0}


def cells(text):
    return [re.split(r"\s{2,}", row) for row in text.splitlines()]


def test_table_tells_every_status_apart(command):
    metrics = [scored(1000, 30.0), line("training", 3000), scored(2000, 20.0)]
    recorded("runs/a-10", summary=DONE, env="/code/my.py:Mine", seed=7, name="td3")
    recorded("runs/a-2", metrics, summary={"status": "failed", "env_steps": 2500})
    recorded("runs/b/stopped", summary=DONE | {"status": "interrupted", "best_return": None})
    recorded("runs/b/older", summary={"status": "finished", "best_return": 490.0})
    recorded("runs/b/unstable", summary=DONE | {"failed_episodes": 20})
    with recorded("runs/c", metrics).metrics.open("a") as file:
        file.write('{"kind": "training", "env_steps": 4')
    with recorded("runs/d", metrics).lock("learner"):
        table = cells(command("runs").out)
    rows = [[*row[:6], *(cell for cell in row[6:] if cell != "-")] for row in table[1:-2]]
    assert table[0][4:] == ["steps", "score", "failed", "status", "time"]
    assert [[row[0], *row[4:]] for row in rows] == [
        ["runs/a-2", "2,500", "20.0~", "failed", "30 s"],
        ["runs/a-10", "12,000", "480.0 +/- 4.5", "finished", "1 min 15 s"],
        ["runs/b/older", "0", "490.0^", "finished", "0 s"],
        ["runs/b/stopped", "12,000", "-", "interrupted", "1 min 15 s"],
        ["runs/b/unstable", "12,000", "480.0 +/- 4.5", "20 of 100", "finished", "1 min 15 s"],
        ["runs/c", "3,000", "20.0~", "killed", "30 s"],
        ["runs/d", "3,000", "20.0~", "training", "30 s"],
    ]
    assert table[2][:4] == ["runs/a-10", "Mine", "td3", "7"]
    assert [row[0][:14] for row in table[-2:]] == ["~ The latest e", "^ The highest "]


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
