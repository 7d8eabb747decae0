"""Keeps each run's result, so that benchmarks can share it, and go on after an interruption."""

import hashlib
import json
import shutil
from pathlib import Path

FOLDER = Path(__file__).with_name(".results")


def forget():
    shutil.rmtree(FOLDER, ignore_errors=True)


def place(key):
    """`key` must fit JSON, and starts with the system and the measure."""
    digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
    FOLDER.mkdir(exist_ok=True)
    return FOLDER / f"{key[0]}-{key[1]}-{digest[:12]}"


def remembered(measure, *arguments, key):
    """`measure(*arguments)`, which must fit JSON."""
    path = place([*key, arguments]).with_suffix(".json")
    if not path.exists():
        path.write_text(json.dumps(measure(*arguments)))
    return json.loads(path.read_text())
