"""Ranks runs whose scores are known, since their environment pays a fixed amount."""

import json
from pathlib import Path

import pytest

from repertory.evaluation.intervals import ci95, is_within_noise
from repertory.runs.checkpoint import save_latest
from repertory.runs.folder import RunFolder
from repertory_learner.training import Training
from tests.builders import CPU, experiment_toy, plan_for
from tests.cli.test_runs import DONE, cells


@pytest.fixture
def three_runs(command):
    for name, level, seed in [("a", 1, 0), ("b", 2, 0), ("c", 1, 1)]:
        plan = plan_for(experiment_toy("Levels"), {"level": level}, seed=seed)
        (folder := RunFolder(Path("runs", name))).create()
        folder.settle(plan.config.model_dump(mode="json"), plan.spaces.json)
        save_latest(Training(plan, CPU).checkpoint(), folder)
        folder.write_summary(DONE | {"success_rate": 0.25})


def test_groups_are_ranked_by_their_latest_checkpoints(command, three_runs):
    found = json.loads(command("compare", "runs", "--json", "--episodes=2").out)
    assert [[x[key] for key in ("settings", "runs", "mean_return", "ci95")] for x in found] == [
        [{"env.kwargs.level": 2}, 1, 10, None],
        [{"env.kwargs.level": 1}, 2, 5, 0],
    ]
    shown = command("compare", "runs", "--episodes=2", "--by=info/cost/fuel", "--minimize").out
    assert [(row[0], row[-1]) for row in cells(shown)[1:3]] == [
        ("env.kwargs.level=1", "best"),
        ("env.kwargs.level=2", "too few seeds to tell"),
    ]
    error = command("compare", "runs", "--episodes=1", "--by=info/tme", status=2).err
    assert "No run has info/tme. Did you mean info/time?" in error

    RunFolder(Path("runs/b")).checkpoint("latest").unlink()
    assert "runs/b is left out" in command("compare", "runs", "--episodes=1").err


def test_runs_shows_what_differs(command, three_runs):
    assert cells(command("runs").out)[2][6::3] == ["25%", "env.kwargs.level=2"]
    _, second, _ = json.loads(command("runs", "--json").out)
    assert (second["settings"], second["success_rate"]) == ({"env.kwargs.level": 2}, 0.25)


def test_intervals_are_students():
    assert ci95([1, 2, 3]) == pytest.approx(4.303 / 3**0.5)
    assert ci95([0, 2] * 15) == pytest.approx(2.045 * (30 / 29 / 30) ** 0.5, 1e-3)
    # With 4 degrees of freedom, the least gap is 2.776 * sqrt(2 / 3) = 2.27.
    assert [is_within_noise([1, 2, 3], [x, x + 1, x + 2]) for x in (3.2, 3.3)] == [True, False]
    assert [is_within_noise([1, 1], other) for other in ([1, 1], [2, 2], [2])] == [
        True,
        False,
        None,
    ]
