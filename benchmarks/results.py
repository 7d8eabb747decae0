"""Keeps each run's result, so that a comparison can go on after an interruption."""

import hashlib
import json
import shutil
from pathlib import Path

FOLDER = Path(__file__).with_name(".results")


def forget():
    shutil.rmtree(FOLDER, ignore_errors=True)


def remembered(measure, *arguments, key):
    """`measure(*arguments)`. All must fit JSON. `key` starts with the system and the measure."""
    digest = hashlib.sha256(json.dumps([*key, arguments], sort_keys=True).encode()).hexdigest()
    path = FOLDER / f"{key[0]}-{key[1]}-{digest[:12]}.json"
    if not path.exists():
        FOLDER.mkdir(exist_ok=True)
        path.write_text(json.dumps(measure(*arguments)))
    return json.loads(path.read_text())
