"""Corrections from copies in workers, through the real services and a resume."""

import json

import pytest

from tests.end_to_end.commands import FEW_UPDATES, TD3, flags, lines, repertory, summary
from tests.transforms.test_corrections import HELPED


def test_every_score_says_how_much_help_it_had_and_help_reaches_no_target(command, out):
    """Two of each episode's four steps are the operator's, who earns 10 where the policy gets 1."""
    keys = TD3 | FEW_UPDATES | {"algo.warmup_steps": 500, "steps": 600, "target_return": 20}
    keys |= {"collect.streams": 2, "collect.workers": True, "evaluation.every": 500}
    closing = repertory("train", *flags(HELPED, keys), "--out", out).stdout
    helped = "(50% of steps corrected, no episode without help)"
    assert helped in closing
    assert helped in command("status", out).out
    found = summary(out)
    assert (found["reason"], found["best_return"], found["corrected_share"]) == ("steps", 22, 0.5)
    assert found["updates"] > 0.1 * (found["env_steps"] - 300), "The warm-up was cut short."

    alone = json.loads(command("evaluate", out, "--json", "--set=env.kwargs.helped=[]").out)
    assert (alone["corrected_share"], alone["unaided_return"]) == (0, 4)

    assert "50%" in command("compare", out, "--episodes=2").out

    repertory("resume", out, "--steps", found["env_steps"] + 300)
    assert summary(out)["updates"] > found["updates"]
    assert {line["corrected_steps"] for line in lines(out / "episodes.jsonl")} == {2}
    metrics = lines(out / "metrics.jsonl")
    scores = [line for line in metrics if line.get("mean_return") or "evaluation_return" in line]
    assert {line["kind"] for line in scores} == {"training", "evaluation", "final"}
    assert [line["corrected_share"] for line in scores] == pytest.approx([0.5] * len(scores))
    assert any("imitation_loss" in line for line in metrics if line["epoch"] == 2)
