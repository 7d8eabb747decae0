"""Gym's tasks on default settings, and beside them the presets that are tuned for each."""

import statistics

from benchmarks.defaults import control
from benchmarks.defaults.jobs import Job, Row, Sheet, figure, published
from benchmarks.defaults.suites import suite
from benchmarks.rows import Result

MOST_MINUTES = 25
OFF_POLICY = {
    "Hopper-v5": {"XQC": 2828, "SimbaV2": 2821, "CrossQ": 2764, "SAC": 1103},
    "HalfCheetah-v5": {"XQC": 8597, "SimbaV2": 7328, "CrossQ": 8112, "SAC": 6156},
    "Walker2d-v5": {"XQC": 3612},
    "Ant-v5": {"XQC": 3018, "SimbaV2": 3881, "CrossQ": 2299, "SAC": 747},
}
ON_POLICY = {
    "Hopper-v5": {"RL Zoo": 2410, "Tianshou": 2609},
    "HalfCheetah-v5": {"RL Zoo": 5819, "Tianshou": 5784},
    "Walker2d-v5": {"RL Zoo": 3479},
    "Ant-v5": {"RL Zoo": 1327, "Tianshou": 3258},
    "BipedalWalker-v3": {"RL Zoo (5M steps)": 288},
    "Swimmer-v5": {"RL Zoo": 282},
}
REFERENCE = {
    "Hopper-v5": (3370, 2588, 3350),
    "HalfCheetah-v5": (8213, 7492, 8613),
    "Walker2d-v5": (5508,),
    "Ant-v5": (4783, 4476, 4434),
    "BipedalWalker-v3": (291,),
}
"""PPO's scores at commit 88ac76c, with settings for each task. They are the units of `gym-ppo`."""


def short_name(env):
    return env.rpartition("-")[0].lower()


def on_defaults(env, algo, steps, **more):
    return Job(f"{short_name(env)}-{algo}", {"env": env, "algo": algo, "steps": steps}, **more)


def on_preset(env):
    """It has the defaults' budget, and does not stop at a target."""
    preset = f"{short_name(env)}-ppo"
    return Job(f"{preset}-preset", {"steps": 1_000_000, "target_return": None}, preset=preset)


SAC = {env: on_defaults(env, "sac", 100_000, published=each) for env, each in OFF_POLICY.items()}
PPO = {env: on_defaults(env, "ppo", 1_000_000, published=each) for env, each in ON_POLICY.items()}
PRESETS = {env: on_preset(env) for env in REFERENCE}
TIMED = [*control.SAC.values(), *SAC.values()]


def longest(found):
    runs = [run for job in TIMED for run in found[job]]
    run = max(runs, key=lambda run: run["cpu_minutes"])
    text = f"{run['cpu_minutes']:.1f}, for `{run['job']}` with seed {run['seed']}"
    return Result(text, run["cpu_minutes"] < MOST_MINUTES)


def line(env):
    sac = (SAC[env], published(SAC[env])) if env in SAC else ("", "")
    reference = "; ".join(map(figure, REFERENCE.get(env, ())))
    return env, *sac, PPO[env], PRESETS.get(env, ""), reference, published(PPO[env])


ROWS = (
    suite(
        "gym-sac",
        "Hopper, HalfCheetah, Walker2d and Ant, SAC, 100k, as shares of XQC's scores",
        [*SAC.values()],
        0.85,
        units=[job.published["XQC"] for job in SAC.values()],
    ),
    suite(
        "gym-ppo",
        "Those four and BipedalWalker, PPO, 1M, as shares of the reference scores",
        [PPO[env] for env in REFERENCE],
        0.85,
        units=[statistics.fmean(scores) for scores in REFERENCE.values()],
    ),
    suite("swimmer", "Swimmer, PPO, 1M", [PPO["Swimmer-v5"]], 100),
    Row(
        "minutes",
        "CPU-minutes of the longest run in the two suites of SAC",
        f"under {MOST_MINUTES}",
        TIMED,
        longest,
    ),
    Row("presets", "PPO with each task's preset", "", [*PRESETS.values()]),
)
SHEET = Sheet(
    "Tuned on: Gym",
    ("Task", "SAC, 100k", "Published", "PPO, 1M", "PPO's preset", "Reference", "Published"),
    [line(env) for env in PPO],
    note="A preset, such as `hopper-ppo`, is tuned for its task. The reference scores are those of "
    "commit 88ac76c on Zen 3, whose defaults for PPO differed from task to task.",
    picture="gym",
    panels={f"{env}, SAC": [job] for env, job in SAC.items()}
    | {f"{env}, PPO": [job] for env, job in PPO.items()}
    | {f"{env}, PPO": [PPO[env], job] for env, job in PRESETS.items()},
)
