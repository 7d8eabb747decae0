"""What a slow simulator gains from the learner's spare time, in steps to a score.

Both runs have the same copies, or the slow one would get more of them and leave no time to spare.
Its sleep comes from a brief run at 8 updates a step on the same core, just before it starts.
"""

from functools import partial

from benchmarks.common import training_lines
from benchmarks.defaults.control import held_keys
from benchmarks.defaults.jobs import Job, Row, Sheet
from benchmarks.defaults.store import ROOT
from benchmarks.rows import Result

GOALS = {"cheetah-run": 500, "walker-walk": 900}
MOST_RATIO = 0.6
BUDGET = 100_000
UPDATES_PER_STEP = 8
COPIES = 4
EVERY = 2_500
"""A slow evaluation has an episode on each copy. It lasts for 2,000 steps, so none is skipped."""
TIMED_WARMUP, TIMED_STEPS = 500, 1_000
MARGIN = 2.0
"""For what the timed run lacks: the workers, the evaluations and the rests between fetches."""


def sleep_keys(task, seed):
    keys = held_keys(task, TIMED_WARMUP + TIMED_STEPS) | {
        "collect.streams": COPIES,
        "algo.warmup_steps": TIMED_WARMUP,
        "algo.updates_per_step": UPDATES_PER_STEP,
    }
    keys["env"] = str(ROOT / keys["env"])
    lines = training_lines(None, seed, keys, seconds=None)
    total = lines[-1]["updates"]
    # The first updates are slower, until they have been compiled.
    first, *_, last = (line for line in lines if 2 / 3 * total < line["updates"] < total)
    update = (last["wall_seconds"] - first["wall_seconds"]) / (last["updates"] - first["updates"])
    return {"env.kwargs.sleep": round(MARGIN * COPIES * UPDATES_PER_STEP * update, 4)}


def pair(task):
    keys = held_keys(task, BUDGET) | {
        "collect.streams": COPIES,
        "target_return": GOALS[task],
        "evaluation.every": EVERY,
        "evaluation.episodes": COPIES,
        "evaluation.confirm_episodes": COPIES,
        "evaluation.final_episodes": COPIES,
    }
    slow = Job(
        f"{task}-slow",
        keys | {"collect.workers": True},
        seeds=(0,),
        setup=partial(sleep_keys, task),
        quick_setup=lambda seed: {"env.kwargs.sleep": 0.01},
        scoring=("--set", "env.kwargs.sleep=0"),
    )
    return Job(f"{task}-fast", keys, seeds=(0,)), slow


def steps_to_goal(result):
    goal = result["keys"]["target_return"]
    return next((steps for steps, score in result["curve"] if score >= goal), None)


def judge(fast, slow, found):
    usual, steps = (steps_to_goal(found[job][0]) for job in (fast, slow))
    reached = f", at {found[slow][0]['updates_per_step']:.1f} updates a step"
    if steps is None:
        return Result(f"Not reached{reached}", False)
    if usual is None:  # The ratio has only a bound, which can show no miss.
        bound = steps / BUDGET
        return Result(f"Under {bound:.2f}×{reached}", bound <= MOST_RATIO or None)
    return Result(f"{steps / usual:.2f}×{reached}", steps / usual <= MOST_RATIO)


def cells(job):
    def steps(found):
        return "".join(
            f"{steps:,}" if (steps := steps_to_goal(result)) else f"over {BUDGET:,}"
            for result in found[job]
        )

    def ratio(found):
        return "".join(f"{result['updates_per_step']:.1f}" for result in found[job])

    return steps, ratio


PAIRS = {task: pair(task) for task in GOALS}
ROWS = tuple(
    Row(
        f"spare-{task.partition('-')[0]}",
        f"SAC's steps to {GOALS[task]} on {task} with a slow simulator, against a fast one",
        f"{MOST_RATIO}×",
        jobs,
        partial(judge, *jobs),
    )
    for task, jobs in PAIRS.items()
)
SHEET = Sheet(
    "A slow simulator's spare time",
    ("Task", "Score", "Fast: steps", "Updates a step", "Slow: steps", "Updates a step"),
    [(task, str(GOALS[task]), *cells(fast), *cells(slow)) for task, (fast, slow) in PAIRS.items()],
    note=f"Decisions until an evaluation of {COPIES} episodes reaches the score, with seed 0, "
    f"{COPIES} copies and an evaluation every {EVERY:,}. The slow simulator sleeps for long enough "
    f"to allow {UPDATES_PER_STEP} updates a step.",
)
