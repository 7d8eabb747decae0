"""Evolution through real processes."""

import json
import re

import psutil
import pytest
import safetensors.numpy

import repertory as api
from tests.end_to_end.commands import flags, lines, repertory, status_when, summary
from tests.waiting import until

SMALL = {"algo.population": 12, "algo.trials": 2, "collect.streams": 4}
# The others take over a frozen actor's job, so the run may be over before it is replaced.
DEATHS = {
    None: [[]],
    "SIGKILL": [["was killed by SIGKILL"]],
    "SIGSTOP": [[], ["was frozen for 5 s"]],
}


def scores_in(out):
    """By generation. One that was played again after an interruption must agree with itself."""
    scores = {}
    for line in lines(out / "generations.jsonl"):
        assert scores.setdefault(line["generation"], line["scores"]) == line["scores"]
    return scores


def has_a_frozen_actor(run):
    states = [child.status() for child in run.process.children()]
    return psutil.STATUS_STOPPED in states or "was frozen" in run.output


@pytest.mark.parametrize("algo", ["ga", "es"])
def test_winner_is_an_ordinary_checkpoint(out, algo):
    keys = {"algo.name": algo, "target_return": 4.7, "keep_generations": True}
    output = repertory("train", *flags("Match", keys), "--out", out).stdout
    assert summary(out)["reason"] == "target_return", output
    assert json.loads(repertory("evaluate", out, "--json").stdout)["mean_return"] > 4.5
    assert api.load(out).act([1.0]) == pytest.approx([9], abs=0.6)

    scores = scores_in(out)
    assert list(scores) == list(range(1, summary(out)["updates"] + 1))
    kept = safetensors.numpy.load_file(out / "generations/1.safetensors")
    assert kept["scores"].tolist() == scores[1]
    assert len(kept["policy/network.layers.0.weight"]) == 64
    logged = next(line for line in lines(out / "metrics.jsonl") if line["kind"] == "generation")
    assert (logged["best"], logged["worst"]) == (max(scores[1]), min(scores[1]))
    if algo == "ga":
        repertory("plot", out, "--out", out / "plot.svg")
        assert "Scores of each generation" in (out / "plot.svg").read_text()
        repertory("export", out, "--weights-json", file := out / "weights.json")
        assert "network.layers.0.weight" in json.loads(file.read_text())["weights"]


@pytest.mark.parametrize("algo", ["ga", "es"])
def test_scores_do_not_depend_on_the_actors_or_on_what_befalls_them(tmp_path, start, algo):
    trigger = tmp_path / "trigger"

    def train(name, actors, fault=None):
        keys = SMALL | {"algo.name": algo, "env.kwargs": {"trigger": str(trigger), "fault": fault}}
        keys |= {"generations": 20, "evaluation.episodes": 0, "env.timeout": 1000}
        keys["collect.workers"] = actors == 1
        options = ["--actors", actors, "--seed", 3, "--out", tmp_path / name]
        run = start("repertory", "train", *flags("Stalling", keys), *options)
        status_when(tmp_path / name, lambda s: s.progress.updates and len(s.actors) > actors // 2)
        return run

    run = train("one", 1)
    run.process.terminate()
    run.finish(130)
    assert 0 < summary(tmp_path / "one")["updates"] < 20
    assert "generations are spent" in repertory("resume", tmp_path / "one", "--actors", 1).stdout
    expected = scores_in(tmp_path / "one")
    assert list(expected) == list(range(1, 21))

    for fault in ("SIGKILL", "SIGSTOP") if algo == "ga" else (None,):
        run = train(str(fault), 3, fault)
        if fault:
            trigger.touch()
        if fault == "SIGSTOP":
            until(lambda run=run: has_a_frozen_actor(run), ignoring=psutil.NoSuchProcess)
        deaths = re.findall(r"actor-\d (.*), and was replaced", run.finish())
        assert deaths in DEATHS[fault]
        assert scores_in(tmp_path / str(fault)) == expected
