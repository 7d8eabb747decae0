"""The table in docs/migrating.md names only keys, flags, commands and functions that exist."""

import re
from pathlib import Path

import typer.main

import repertory
from repertory import algorithms
from repertory.cli.app import app

PAGE = Path(__file__).parents[2] / "docs/migrating.md"


def config_keys():
    keys = {f"algo.{k}" for n in algorithms.NAMES for k in algorithms.find(n).settings.model_fields}
    for name, field in repertory.Config.model_fields.items():
        inner = getattr(field.annotation, "model_fields", None)
        keys |= {f"{name}.{key}" for key in inner} if inner else {name}
    return keys


def test_our_column_names_only_what_exists():
    commands = typer.main.get_command(app).commands
    known = config_keys()
    known |= {f"repertory {name}" for name in commands}
    known |= {flag for command in commands.values() for p in command.params for flag in p.opts}
    known |= {f"repertory.{name}" for name in repertory.__all__}

    rows = [line.split("|") for line in PAGE.read_text().splitlines() if line.startswith("|")]
    # A key may be shown with a value, as in `algo.max_lag: 0`.
    named = {code.split(":")[0] for row in rows for code in re.findall(r"`(.+?)`", row[4])}
    assert {"algo.passes", "--actors", "repertory check", "repertory.load"} <= named
    assert named - known == set()
