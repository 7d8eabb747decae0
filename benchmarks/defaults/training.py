"""One run: it trains through the command line, and its last checkpoint plays 20 fresh episodes."""

import json
import math
import os
import re
import shutil
import statistics
import subprocess
import time
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import yaml

from benchmarks.common import evaluation, json_lines, train_command
from benchmarks.defaults.settings import learning_settings
from benchmarks.defaults.store import ROOT
from repertory.config.references import value_at
from repertory.system.family import Family

EPISODES = 20
CURVE_POINTS = 20
PRODUCT = ("repertory", "actor", "learner", "replay", ":!repertory/presets")
"""Presets are only settings. A result holds those, and is measured again when they change."""


def measured(job, seed, out):
    """The run's result. Its folder `out` is made anew, and stays only if it fails."""
    shutil.rmtree(out, ignore_errors=True)
    commit = product_commit()
    keys = job.lean_keys | job.setup(seed)
    cpu_seconds = train(train_command(job.preset, out, seed, keys))
    summary = json.loads((out / "summary.json").read_text())
    if summary["status"] != "finished":
        raise RuntimeError(f"The run ended as {summary['status']}.")
    played = evaluation(out, "--checkpoint=latest", f"--episodes={EPISODES}", *job.scoring)
    config = yaml.safe_load((out / "config.yaml").read_text())
    # No update is owed for the warm-up, or for the steps that overshoot the budget.
    within_budget = min(summary["env_steps"], config["steps"])
    learning_steps = within_budget - config["algo"].get("warmup_steps", 0)
    ratio = summary["updates"] / learning_steps if learning_steps > 0 else None
    result = {
        "job": job.name,
        "seed": seed,
        "score": round(value_at(played, job.measure), 4),
        "steps": summary["env_steps"],
        "updates": summary["updates"],
        "updates_per_step": ratio and round(ratio, 3),
        "cpu_minutes": round(cpu_seconds / 60, 2),
        "processor": processor(),
        "commit": commit,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "keys": dict(job.keys),
        "curve": [[round(steps), round(value, 3)] for steps, value in curve(out)],
        "settings": learning_settings(config),
    }
    shutil.rmtree(out)
    return result


def train(command):
    """Returns the CPU-seconds of all its processes."""
    variables = os.environ | {"REPERTORY_THREADS": "1"}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=ROOT, env=variables, **streams) as run:
        seen = 0.0
        while not (ending := os.wait4(run.pid, os.WNOHANG))[0]:
            # The launcher's own account lacks the processes that outlive their parents.
            seen = max(seen, Family(run.pid).seconds)
            time.sleep(2)
        _, status, usage = ending
        run.returncode = os.waitstatus_to_exitcode(status)
    if run.returncode:
        raise RuntimeError(f"repertory train ended with status {run.returncode}.")
    return max(seen, usage.ru_utime + usage.ru_stime)


def curve(out):
    """Steps and returns: of the evaluations if there are any, or else of training episodes."""
    lines = [line for line in json_lines(out / "metrics.jsonl") if line["kind"] == "evaluation"]
    if lines:
        return [(line["env_steps"] or line["updates"], line["evaluation_return"]) for line in lines]
    path = out / "episodes.jsonl"
    return binned(json_lines(path) if path.exists() else [])


def binned(episodes):
    """The mean step and the mean return of those that ended in each equal part of the run."""
    parts = defaultdict(list)
    for episode in episodes:
        part = math.ceil(CURVE_POINTS * episode["env_steps"] / episodes[-1]["env_steps"])
        parts[part].append((episode["env_steps"], episode["return"]))
    return [tuple(map(statistics.fmean, zip(*part, strict=True))) for part in parts.values()]


def product_commit():
    """The last one that changed the product's code, so that committing results does not move it."""

    def git(*words):
        return subprocess.check_output(["git", *words, "--", *PRODUCT], cwd=ROOT, text=True).strip()

    commit = git("log", "-1", "--format=%H")[:7]
    return f"{commit} with changes" if git("status", "--porcelain") else commit


def processor():
    named = re.search(r"(?m)^model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return re.sub(r"\((R|TM)\)| Processor| CPU", "", named[1]) if named else os.uname().machine
