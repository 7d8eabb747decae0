"""Follows docs/control.md as a reader would."""

import json
import re
import shutil
from contextlib import ExitStack

import pytest

from tests.docs.pages import ROOT, read
from tests.docs.test_tutorial import Reader, without_figures


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    reader = Reader(tmp_path_factory.mktemp("control"), ExitStack())
    shutil.copy(ROOT / "examples/heater.py", reader.folder)
    # On a very busy machine, the heater would pass for a slow simulator.
    reader.follow(
        read("control.md").replace("--out heater.html", "--out heater.html --episodes 100")
    )
    return reader


def test_commands_print_what_the_page_shows_apart_from_figures(reader):
    assert len(reader.shown) >= 3
    for command, shown in reader.shown.items():
        for part in without_figures(shown).split("..."):
            assert part.strip() in without_figures(reader.printed[command])


def test_policy_beats_the_controller_by_the_paired_interval(reader):
    summary = json.loads((reader.folder / "runs/heater/summary.json").read_text())
    gain = summary["against_controller"]["return"]
    assert gain["mean"] - gain["ci95"] > 20
    assert (reader.folder / "trace.png").read_bytes().startswith(b"\x89PNG")


def test_report_has_the_difference_that_evaluate_prints(reader):
    printed = reader.printed["repertory evaluate runs/heater --trace trace.png"]
    mean, ci95 = re.search(r"return is .* higher by (\S+) \+/- (\S+)\.\n", printed).groups()
    page = (reader.folder / "heater.html").read_text()
    assert re.search(r"<h2>(Scores b|B)etter than the controller", page)
    assert f"+{mean} ± {ci95}" in page
    assert "Scenario heavy use: return</figcaption>" in page
