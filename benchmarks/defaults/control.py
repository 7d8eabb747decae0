"""Six tasks of DeepMind Control, through EnvPool. SAC holds each action, and PPO holds none."""

from benchmarks.common import SEEDS
from benchmarks.defaults.jobs import Job, Sheet, published
from benchmarks.defaults.suites import suite

TASKS = (
    "cheetah-run",
    "walker-walk",
    "cartpole-swingup",
    "cartpole-swingup_sparse",
    "hopper-stand",
    "pendulum-swingup",
)
BRO = {"cheetah-run": 531, "hopper-stand": 862}
CLEANRL = {
    "cheetah-run": 433,
    "walker-walk": 393,
    "cartpole-swingup": 641,
    "cartpole-swingup_sparse": 51,
    "hopper-stand": 3,
    "pendulum-swingup": 243,
    "finger-spin": 590,
    "reacher-hard": 444,
    "ball_in_cup-catch": 901,
    "acrobot-swingup": 28,
    "walker-run": 126,
    "fish-swim": 88,
}
"""From the table for `ppo_continuous_action.py` in its manual."""


def envpool_id(task):
    return task.title().replace("-", "").replace("_", "") + "-v1"


def held_keys(task, steps):
    return {
        "env": "benchmarks/defaults/held.py:make",
        "env.kwargs.task": envpool_id(task),
        "algo": "sac",
        "steps": steps,
        # The wait for EnvPool's thread can pass for that of a slow simulator.
        "collect.workers": False,
    }


def sac(task, seeds=SEEDS):
    others = {"BRO": BRO[task]} if task in BRO else {}
    return Job(f"{task}-sac", held_keys(task, 50_000), seeds, published=others)


def ppo(task, seeds=SEEDS):
    keys = {"env": f"envpool:{envpool_id(task)}", "algo": "ppo", "steps": 1_000_000}
    return Job(f"{task}-ppo", keys, seeds, published={"CleanRL": CLEANRL[task]})


SAC = {task: sac(task) for task in TASKS}
PPO = {task: ppo(task) for task in TASKS}
ROWS = (
    suite("control-sac", "Six tasks of DeepMind Control, SAC, 100k", [*SAC.values()], 680),
    suite("control-ppo", "The same six, PPO, 1M", [*PPO.values()], 450),
)
SHEET = Sheet(
    "Tuned on: DeepMind Control",
    ("Task", "SAC, 100k", "Published", "PPO, 1M", "Published"),
    [(task, SAC[task], published(SAC[task]), PPO[task], published(PPO[task])) for task in TASKS],
    note="Published means over these six are 434 for SAC, 500 for SimbaV2, 807 for BRO with 10 "
    "updates a step, and 294 for CleanRL's PPO.",
    picture="control",
    panels={f"{task}, SAC": [job] for task, job in SAC.items()}
    | {f"{task}, PPO": [job] for task, job in PPO.items()},
)
