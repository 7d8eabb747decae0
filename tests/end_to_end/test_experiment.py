"""Curricula, scenarios, sweeps and control from Python, through the real services."""

import json
import signal
import subprocess
from pathlib import Path

import pytest
import yaml

import repertory as rp
from repertory.runs.checkpoint import load_checkpoint
from tests.builders import experiment_toy
from tests.end_to_end.commands import PPO, flags, lines, repertory, status_when, summary
from tests.waiting import until

DOCKING = Path(__file__).parents[2] / "examples/docking.yaml"


def test_docking_is_learned_only_with_its_curriculum_though_an_actor_is_killed(
    start, out, tmp_path
):
    run = start("repertory", "train", DOCKING, "--steps=1e7", "--out", out, "--actors=2")
    status_when(out, lambda status: status.progress.stage > 1)
    run.child("repertory_actor").kill()
    until(lambda: "was replaced" in run.output)
    status_when(out, lambda status: status.progress.evaluation_measures["success_rate"] >= 0.9)
    run.process.send_signal(signal.SIGINT)
    run.finish(130)
    evaluations = [x for x in lines(out / "metrics.jsonl") if x["kind"] == "evaluation"]
    learned = next(x for x in evaluations if x["success_rate"] >= 0.9)
    far = learned["scenarios"]["far"]
    assert far["success_rate"] == far["mean_return"]

    keys = {"curriculum": [], "evaluation.every": 50_000}
    assert rp.train(DOCKING, steps=learned["env_steps"], overrides=keys).success_rate < 0.2


def test_handle_watches_sets_attributes_that_outlast_a_resume_and_stops(out):
    keys = PPO | {"log_seconds": 0.1, "evaluation.every": 500, "collect.workers": True}
    keys |= {"evaluation.scenarios.high": {"env.kwargs.level": 9}}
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
    keys = PPO | {"steps": 1500, "algo.schedule": "constant", "algo.kl_limit": None}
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
    assert scores[0] < 2 < 3 < scores[-1]  # Untrained is 1.25, and actions at their bounds 3.75.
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
