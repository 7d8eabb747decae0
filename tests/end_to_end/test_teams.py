"""Games through real processes and a real Redis."""

import json
import urllib.request

import av
import pytest

import repertory as api
from tests.builders import game
from tests.end_to_end.commands import PPO, TD3, flags, lines, repertory, status_when, summary

MADDPG = {
    "algo.name": "maddpg",
    "algo.updates_per_step": 0.25,
    "algo.batch_size": 128,
    "algo.output_penalty": 0.01,
    "network.hidden": [32],
}


@pytest.mark.parametrize(
    "keys",
    [PPO | {"algo.name": "mappo"}, TD3 | MADDPG],
    ids=["mappo", "maddpg"],
)
def test_central_critic_finds_a_language(out, keys):
    keys = keys | {"target_return": 1, "evaluation.every": 500, "algo.gamma": 0.9}
    # A listener can settle on one answer before the speaker means anything, so the seed decides.
    repertory("train", *flags(game("Signal"), keys), "--lockstep", "--steps", 40_000, "--out", out)
    assert summary(out)["reason"] == "target_return"
    result = json.loads(repertory("evaluate", out, "--json").stdout)
    assert (result["agents"], result["team_sum"]) == ({"speaker": 1, "listener": 1}, 2)


def test_each_agents_and_teams_return_is_shown_everywhere_and_survives_a_resume(out, start):
    teams = {"red": ["left"], "blue": ["right"]}
    keys = PPO | {"agents": {"teams": teams, "pool": 2, "pool_every": 500}, "log_seconds": 0.2}
    keys |= {"evaluation.every": 1000, "video_steps": 1000}
    run = start("repertory", "train", *flags(game("Dials"), keys), "--steps", "1e9", "--out", out)
    status = status_when(out, lambda s: s.progress.evaluation_return == 1 and s.progress.returns)
    assert [part.name for part in status.progress.returns] == ["red", "blue", "left", "right"]
    shown = urllib.request.urlopen(f"http://{status.progress.metrics_address}").read().decode()
    assert 'repertory_learner_team_return{kind="evaluation",team="red"} 1.0' in shown
    assert 'repertory_learner_agent_return{agent="right",kind="evaluation"} 1.0' in shown
    assert "returns     red " in repertory("status", out).stdout
    run.process.terminate()
    assert "| red " in run.finish(130)

    progress = []
    api.resume(out, steps=summary(out)["env_steps"] + 3000, progress=progress.append)
    assert set(progress[-1].returns) == {"red", "blue", "left", "right"}
    for episode in lines(out / "episodes.jsonl"):
        assert list(episode["teams"].values()) == list(episode["agents"].values())
        assert 2 * episode["return"] == sum(episode["agents"].values())
    scored = repertory("evaluate", out, "--video", out / "game.mp4", "--episodes", 2).stdout
    assert "teams: red 1, blue 1" in scored
    for path, frames in [(out / "game.mp4", 4), (min((out / "videos").iterdir()), 2)]:
        with av.open(path) as video:
            assert len(list(video.decode(video=0))) == frames
    repertory("plot", out, "--out", out / "plot.svg")
    assert "Evaluation return of each team" in (out / "plot.svg").read_text()
