"""A report's verdict claims no more than its figures allow."""

import math

import pytest

from repertory.cli.report.board import Board
from repertory.config.schema import EvaluationConfig


def result(gap, ci95=1.0, heat=None, rival_heat=0.0, failed=0, rival_failed=0):
    def side(mean, heat_, failures):
        own = {"mean_return": mean, "ci95": 20.0, "episodes": 10, "failed_episodes": failures}
        limit = {"limit": 1.0, "mean": heat_, "ci95": 0.2}
        return own | ({} if heat is None else {"limits": {"heat": limit}})

    return side(50 + gap, heat, failed) | {
        "controller": side(50, rival_heat, rival_failed),
        "against_controller": {"return": {"mean": gap, "ci95": ci95}},
    }


BETTER, SCORES_BETTER = "Better than the controller", "Scores better than the controller"
WORSE, UNCLEAR = "Worse than the controller", "Not distinguishable from the controller"
HELPED = {"corrected_share": 0.2}
KEEPS = "keeps a limit that the controller breaks"


@pytest.mark.parametrize(
    ("results", "headline", "tone"),
    [
        ([result(2)], BETTER, "good"),
        ([result(-2)], WORSE, "bad"),
        ([result(0.9)], UNCLEAR, "unsure"),
        ([result(1e-7, 1e-9)], "The same score as the controller", "plain"),
        ([result(2, None)], "Too few episodes to compare with the controller", "unsure"),
        ([result(2, heat=0.5)], f"{BETTER}, within its limit", "good"),
        ([result(2, heat=0.9)], f"{SCORES_BETTER}, but may break a limit", "unsure"),
        ([result(2, heat=1.1)], f"{SCORES_BETTER}, but breaks a limit", "bad"),
        ([result(-2, heat=0.5, rival_heat=3)], f"{WORSE}, but {KEEPS}", "unsure"),
        ([result(2, failed=1)], f"{SCORES_BETTER}, but fails more often", "bad"),
        ([result(2, failed=1, rival_failed=3)], BETTER, "good"),
        ([result(9), result(-3), result(8)], UNCLEAR, "unsure"),
        ([result(2), result(9)], f"{BETTER} in each of 2 runs", "good"),
        ([result(0.9), result(0.9), result(0.9)], UNCLEAR, "unsure"),
        ([result(5, heat=0), result(5, heat=1.1)], f"{SCORES_BETTER}, but breaks a limit", "bad"),
        ([result(2) | HELPED], f"{SCORES_BETTER}, but has 20% of its steps corrected", "unsure"),
        (
            [result(2) | HELPED, result(2)],
            f"{SCORES_BETTER}, but has 10% of its steps corrected",
            "unsure",
        ),
        ([{"mean_return": 5, "ci95": 2}], "Scores 5 ± 2 (return)", "plain"),
        ([], "No score to report", "unsure"),
    ],
)
def test_verdict(results, headline, tone):
    verdict = Board(results, EvaluationConfig()).verdict
    assert (verdict.headline, verdict.tone) == (headline, tone)


def test_less_is_better_if_the_run_minimizes():
    assert Board([result(2)], EvaluationConfig(minimize=True)).verdict.headline == WORSE


def test_interval_of_several_runs_covers_their_spread_and_that_of_the_episodes():
    row = Board([result(gap, 3.0) for gap in (4, 5, 6)], EvaluationConfig()).main
    assert row.gap.mean == 5
    assert row.gap.ci95 == pytest.approx(math.hypot(4.303 / math.sqrt(3), 3))
    assert row.controller.ci95 == 20  # It has played the same episodes three times.
