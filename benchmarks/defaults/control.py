"""Six tasks of DeepMind Control, through EnvPool. SAC holds each action, and PPO holds none."""

from benchmarks.defaults.jobs import Job, Sheet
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
CLEANRL = {"walker-walk": 393, "cartpole-swingup": 641}


def envpool_id(task):
    return task.title().replace("-", "").replace("_", "") + "-v1"


def held_keys(task, steps):
    env = {"env": "benchmarks/defaults/held.py:make", "env.kwargs.task": envpool_id(task)}
    return env | {"algo": "sac", "steps": steps}


def sac(task, **more):
    published = {"BRO": BRO[task]} if task in BRO else {}
    return Job(f"{task}-sac", held_keys(task, 50_000), published=published, **more)


def ppo(task, **more):
    keys = {"env": f"envpool:{envpool_id(task)}", "algo": "ppo", "steps": 1_000_000}
    published = {"CleanRL": CLEANRL[task]} if task in CLEANRL else {}
    return Job(f"{task}-ppo", keys, published=published, **more)


SAC, PPO = [sac(task) for task in TASKS], [ppo(task) for task in TASKS]
ROWS = (
    suite("control-sac", "Six tasks of DeepMind Control, SAC, 100k", SAC, 680),
    suite("control-ppo", "The same six, PPO, 1M", PPO, 450),
)
SHEET = Sheet(
    "DeepMind Control",
    ("Task", "SAC, 100k", "PPO, 1M"),
    list(zip(TASKS, SAC, PPO, strict=True)),
    picture="control",
)
