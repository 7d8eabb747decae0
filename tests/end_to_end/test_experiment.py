"""Curricula, scenarios, sweeps and control from Python, through the real services."""

import json
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml

import repertory as rp
from repertory.runs.checkpoint import load_checkpoint
from tests.builders import Rollout, experiment_toy, plan_for
from tests.end_to_end.commands import PPO, flags, lines, repertory, status_when, summary
from tests.waiting import until

DOCKING = Path(__file__).parents[2] / "examples/docking.yaml"


def test_docking_is_learned_with_its_curriculum(out):
    """The rate is that of 100 fresh episodes. Other seeds reach 1 within 6,000 steps."""
    assert rp.train(DOCKING, steps=16_000, lockstep=True, out=out).success_rate >= 0.9
    assert summary(out)["stage"] == 4
    *_, last = (x for x in lines(out / "metrics.jsonl") if x["kind"] == "evaluation")
    far = last["scenarios"]["far"]
    assert far["success_rate"] == far["mean_return"] > 0


def test_docking_has_no_reward_to_learn_from_without_its_curriculum():
    plan = plan_for(
        f"{DOCKING.with_suffix('.py')}:Docking", collect={"streams": 256, "block_length": 128}
    )
    rows = Rollout(plan).segments()
    assert rows.size > yaml.safe_load(DOCKING.read_text())["steps"]
    assert not rows["reward"].any()


def test_actor_that_replaces_a_killed_one_starts_at_the_current_stage(start, out):
    stages = [{"set": {"level": 1}, "until": {"steps": 200}}, {"set": {"level": 2}}]
    keys = PPO | {"curriculum": stages, "steps": 10**9}
    run = start(
        "repertory", "train", *flags(experiment_toy("Levels"), keys), "--out", out, "--actors=1"
    )
    status_when(out, lambda status: status.progress.mean_return == 10)
    run.child("repertory_actor").kill()
    until(lambda: "was replaced" in run.output)
    steps = status_when(out, lambda status: status.progress.updates).progress.env_steps
    status_when(out, lambda status: status.progress.env_steps > steps + 1000)
    run.process.terminate()
    run.finish(130)
    returns = [episode["return"] for episode in lines(out / "episodes.jsonl")]
    assert returns[0] == 5
    assert set(returns[-200:]) == {10}
    assert 0 not in returns  # What a copy pays that has had no stage's attributes.


def test_handle_watches_sets_attributes_that_outlast_a_resume_and_stops(out):
    keys = PPO | {"log_seconds": 0.1, "evaluation.every": 500, "collect.workers": True}
    keys |= {"evaluation.scenarios.high": {"env.kwargs.level": 9}, "evaluation.final_episodes": 2}
    with pytest.raises(rp.InputError, match="unknown key"):
        rp.start("cartpole-ppo", overrides={"algo.gama": 1})
    with rp.start(env=experiment_toy("Levels"), overrides=keys, steps=10**9, out=out) as handle:
        next(p for p in handle.watch() if "value_loss" in p.diagnostics)
        with pytest.raises(rp.InputError, match="no attribute levl"):
            handle.set_attributes(levl=2)
        with pytest.raises(TimeoutError):
            handle.wait(0)
        handle.set_attributes(level=2)
        seen = next(p for p in handle.watch() if p.mean_return == 10 and p.evaluation_info)
        assert (seen.evaluation_return, seen.info["cost/fuel"]) == (0, pytest.approx(4, abs=0.5))
        stopped = handle.stop()
    assert (stopped.status, handle.is_running) == ("interrupted", False)

    rp.resume(out, steps=stopped.env_steps + 200)
    assert {x["return"] for x in lines(out / "episodes.jsonl") if x["epoch"] == 2} == {10}
    *_, last = (x for x in lines(out / "metrics.jsonl") if x["kind"] == "evaluation")
    assert (last["evaluation_return"], last["scenarios"]["high"]["mean_return"]) == (0, 45)


def test_grid_outlives_a_failed_run_and_goes_on_after_ctrl_c(start, out):
    keys = PPO | {"steps": 3000, "evaluation.episodes": 1}
    sweep = ["sweep", *flags(experiment_toy("Breaks"), keys), "--out", out, "--jobs=2"]
    first = start(
        "repertory", *sweep, "--over=env.kwargs.breaks=false", "--steps=1e9", "--set=steps=1e9"
    )
    good = out / "env.kwargs.breaks=false,seed=0"
    until(lambda: lines(good / "episodes.jsonl"), ignoring=(OSError, ValueError))
    first.process.send_signal(signal.SIGINT)
    assert "Repeat its command" in first.finish(130)

    total = summary(good)["env_steps"] + 200
    result = repertory(
        *sweep, "--over=env.kwargs.breaks=true,false", f"--set=steps={total}", status=1
    )
    assert "no licence" in result.stdout
    assert result.stderr.endswith("These runs have failed: env.kwargs.breaks=true,seed=0\n")
    assert (summary(good)["status"], lines(good / "metrics.jsonl")[-1]["epoch"]) == ("finished", 2)


def test_member_of_a_population_goes_on_from_a_better_one(out):
    keys = PPO | {"steps": 1500, "algo.schedule": "constant", "env.kwargs.actions": "discrete"}
    sweep = ["sweep", *flags("Match", keys), "--out", out, "--population=2", "--jobs=2"]
    assert (
        "cannot vary network.hidden"
        in repertory(*sweep, "--over=network.hidden=[4],[8]", status=2).stderr
    )
    repertory(*sweep, "--rounds=2", "--over=algo.learning_rate=1e-9,1e-8,0.01")
    ((better, worse),) = json.loads((out / "sweep.json").read_text())["rounds"][1]["copies"]
    scores = [
        x["evaluation_return"]
        for x in lines(out / worse / "metrics.jsonl")
        if x["kind"] == "evaluation"
    ]
    assert scores[0] < scores[-1] == 5

    def weights(member, name):
        return load_checkpoint(out / member, name).parts["policy"]["network.layers.0.weight"]

    # With the better one's learning rate alone, it could have learned as much from its own weights.
    to_theirs, to_own = (
        np.linalg.norm(weights(worse, "latest") - weights(*other))
        for other in [(better, "latest"), (worse, "initial")]
    )
    assert to_theirs < 0.5 * to_own
    assert json.loads(load_checkpoint(out / worse, "latest").config)["algo"]["learning_rate"] > 1e-9
    assert summary(out / better)["reason"] == "steps"


def test_grid_is_printed_for_either_cluster(command, tmp_path):
    sweep = ["sweep", "cartpole-ppo", "--over=network.hidden=[8, 8],[4]", "--out=s3-like"]
    objects = yaml.safe_load_all(command(*sweep, "--print=k8s --image=x").out)
    configs = [
        yaml.safe_load(x["data"]["config.yaml"]) for x in objects if x["kind"] == "ConfigMap"
    ]
    assert [config["network"]["hidden"] for config in configs] == [[8, 8], [4]]
    script = "sbatch() { echo $@; cat; }\n" + command(*sweep, "--print=slurm --cpus=3").out
    submitted = subprocess.check_output(["bash", "-c", script, "-", "--qos=low"], text=True)
    assert submitted.count("--qos=low\n#!/bin/bash") == submitted.count("cpus-per-task=3") == 2
    assert "hidden:\n  - 8\n  - 8\n" in submitted
    assert not list(tmp_path.iterdir())
