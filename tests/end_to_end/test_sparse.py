"""Hindsight, demonstrations and offline learning, through the real services."""

import json

import numpy as np

import repertory as rp
from repertory.runs.checkpoint import load_checkpoint
from tests.builders import sparse_toy, toy
from tests.end_to_end.commands import flags, lines, repertory, summary
from tests.logs.test_data import logged
from tests.toys import Match


def test_hindsight_works_with_n_steps_priorities_shards_and_a_recording(command, out, tmp_path):
    algo = {"name": "dqn", "warmup_steps": 500, "learning_rate": 0.003, "gamma": 0.8, "n_step": 2}
    keys = {"algo": algo | {"epsilon_decay_steps": 2000}, "collect.block_length": 32}
    keys |= {"replay": {"hindsight": True, "prioritized": True, "shards": 2}}
    keys |= {"target_return": 0.7, "evaluation": {"every": 2000, "confirm_episodes": 20}}
    repertory("train", *flags(sparse_toy("Bits"), keys | {"steps": 200_000}), "--out", out)
    assert summary(out)["reason"] == "target_return"

    command("evaluate", out, "--episodes=20", "--record=bits.npz")
    more = ["--set=demonstrations=bits.npz", "--set=curiosity=true", "--set=log_steps=200"]
    before = load_checkpoint(out, "latest").parts["policy"]
    repertory("resume", out, *more, "--steps", summary(out)["env_steps"] + 2000)
    after = load_checkpoint(out, "latest").parts["policy"]
    layers = [name for name in before if name.endswith(".weight")]
    assert layers
    assert [name for name in layers if np.array_equal(before[name], after[name])] == []
    novelty = [line["novelty"] for line in lines(out / "metrics.jsonl") if "novelty" in line]
    assert 0 < novelty[-1] < 0.7 * novelty[0]


def test_offline_runs_need_no_environment_and_use_one_to_evaluate(command, out, tmp_path):
    env, keys = (
        Match(),
        {"demonstrations": "logs.npz", "network.hidden": [16], "algo.batch_size": 64},
    )
    rp.save_demonstrations("logs.npz", logged("box", 1), env.observation_space, env.action_space)
    run = rp.train(algo="bc", steps=320, overrides=keys | {"algo.learning_rate": 0.01}, out=out)
    assert (run.status, run.env_steps, run.updates, run.best_return) == ("finished", 320, 320, None)
    assert "name one" in command("evaluate", out, status=2).err
    scored = command("evaluate", out, "--json", f"--set=env.id={toy('Match')}").out
    assert json.loads(scored)["mean_return"] > 4

    keys |= {"algo.learning_rate": 0.003, "target_return": 4.5, "evaluation.every": 100}
    assert rp.train(env=toy("Match"), algo="iql", overrides=keys).reason == "target_return"
