"""What a policy can do alone, after an operator has corrected it.

SAC trains on its defaults. Its checkpoints are scored in a loop of our own, with no operator.
"""

import importlib.util
import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import repertory
from benchmarks.common import assignments, scratch
from benchmarks.devices.arm import PERIOD, Arm
from benchmarks.devices.operated_arm import OperatedArm, nothing, operator
from benchmarks.devices.rig import Rig
from benchmarks.rows import Result, Row
from benchmarks.tables import listed
from repertory.runs.checkpoint import Checkpoint
from repertory.runs.folder import RunFolder
from repertory.trained.loading import acting_from

_ARM_STEPS, _ARM_EPISODES, _CHECKPOINT_STEPS = 2_500, 100, 250
_PICK_STEPS, _PICK_EPISODES = 6_600, 50
_FIRST_SEED = 1_000
_GOAL, _SAVING = 0.9, 3


def arm_return(act):
    """`act` takes a list of observations."""
    arms = [Arm() for _ in range(_ARM_EPISODES)]
    observations = [arm.reset(seed=_FIRST_SEED + number)[0] for number, arm in enumerate(arms)]
    total, is_over = 0.0, False
    while not is_over:
        steps = [arm.step(action) for arm, action in zip(arms, act(observations), strict=True)]
        observations = [step[0] for step in steps]
        total += sum(step[1] for step in steps)
        is_over = steps[0][3]
    return total / len(arms)


def _player(checkpoint):
    """`act_batch` would spend most of its time on checking each observation."""
    act = acting_from(Checkpoint.load(checkpoint))[1].player()
    return lambda seen: act({"observation": np.stack(seen)}, np.zeros(len(seen), np.uint8))


def arm_run(has_operator, steps, seed):
    """For each checkpoint, its steps and how far it is from doing nothing to the operator."""
    floor, ceiling = (arm_return(lambda seen, f=f: map(f, seen)) for f in (nothing, operator))
    settings = {"algo.name": "sac", "steps": steps, "checkpoint_steps": _CHECKPOINT_STEPS}
    with scratch() as folder:
        rig, environment = Rig(folder), OperatedArm if has_operator else Arm
        stored, curve = RunFolder(rig.out), []
        with rig.train(seed, settings), rig.session(20 * steps * PERIOD, seed, environment) as arm:
            while not stored.summary and arm.poll() is None:
                time.sleep(1)
            with suppress(psutil.NoSuchProcess):
                arm.kill()  # In a stall, it would not hear that the run is over.
        paths = {int(p.stem.removeprefix("step-")): p for p in stored.numbered_checkpoints()}
        paths[stored.summary["env_steps"]] = stored.checkpoint("latest")
        for trained_steps, path in paths.items():
            mean = arm_return(_player(path))
            curve.append((trained_steps, (mean - floor) / (ceiling - floor)))
        return {"curve": curve, "summary": stored.summary}


def pick_run(seed):
    from benchmarks.devices import pick

    settings = {
        "env.id": f"{pick.__name__}:operated",
        "env.single_instance": True,  # One robot, which also rules out evaluations.
        "algo.name": "sac",
        "steps": _PICK_STEPS,
        "seed": seed,
    }
    with scratch() as out:
        command = [sys.executable, "-m", "repertory", "train", "--out", out, *assignments(settings)]
        subprocess.run(
            command, check=True, stdout=subprocess.DEVNULL, cwd=Path(__file__).parents[2]
        )
        summary = json.loads((out / "summary.json").read_text())
        policy, env, successes = repertory.load(out, checkpoint="latest"), pick.alone(), 0
    for episode in range(_PICK_EPISODES):
        observation, is_over = env.reset(seed=_FIRST_SEED + episode)[0], False
        while not is_over:
            observation, _, terminated, truncated, info = env.step(policy.act(observation))
            is_over = terminated or truncated
        successes += bool(info["succeed"])
    minutes = summary["env_steps"] * pick.STEP_SECONDS / 60
    return {"success": successes / _PICK_EPISODES, "minutes": minutes, "summary": summary}


def _steps_to_goal(run):
    return next((steps for steps, way in run["curve"] if way >= _GOAL), None)


def _operated(trials):
    return [trials.once(arm_run, True, _ARM_STEPS, seed) for seed in trials.seeds]


def alone(trials):
    """Of the last checkpoint within the budget, which a run passes by a little."""
    curves = (run["curve"] for run in _operated(trials))
    lasts = (max(point for point in curve if point[0] <= _ARM_STEPS) for curve in curves)
    steps, ways = zip(*lasts, strict=True)
    return Result(f"{listed(ways, '.0%')}, after {listed(steps, ',', '; ')}", min(ways) >= _GOAL)


def saving(trials):
    """The run without an operator gets just enough steps to settle the ratio."""
    texts, is_met = [], True
    for seed, run in zip(trials.seeds, _operated(trials), strict=True):
        if (helped := _steps_to_goal(run)) is None:
            return Result(f"Seed {seed} falls short even with an operator", False)
        other = trials.once(arm_run, False, max(_SAVING * helped, _ARM_STEPS), seed)
        if unaided := _steps_to_goal(other):
            texts.append(f"{helped:,} against {unaided:,}")
            is_met &= _SAVING * helped <= unaided
        else:
            steps, way = other["curve"][-1]
            texts.append(f"{helped:,} against over {steps:,} ({way:.0%} by then)")
    return Result("; ".join(texts), is_met)


def gym_hil(trials):
    if not importlib.util.find_spec("gym_hil"):
        return Result("Not run. It needs: pip install gym-hil 'mujoco<3.9'")
    runs = [trials.once(pick_run, seed) for seed in trials.seeds]
    rates, minutes = ([run[key] for run in runs] for key in ("success", "minutes"))
    return Result(
        f"{listed(rates, '.0%')}, after {listed(minutes, '.1f')} minutes of the robot's time",
        min(rates) >= _GOAL,
    )


ROWS = [
    Row("alone", "The policy alone, from doing nothing to the operator", "90%", alone),
    Row("saving", "Steps to 90%, against the run with no operator", "a third", saving),
    Row("gym-hil", "Cubes that gym-hil's Panda lifts without help", "90%", gym_hil),
]
