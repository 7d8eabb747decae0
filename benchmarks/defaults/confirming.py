"""Tasks that were chosen before the defaults were tuned. Never tune on them, and run them once."""

from benchmarks.defaults import control
from benchmarks.defaults.gym import on_defaults
from benchmarks.defaults.jobs import Row, Sheet, published

ONCE = (0,)
CONTROL = (
    "finger-spin",
    "reacher-hard",
    "ball_in_cup-catch",
    "acrobot-swingup",
    "walker-run",
    "fish-swim",
)
GYM = {
    "InvertedDoublePendulum-v5": ({}, {}),
    "Pusher-v5": ({}, {"CleanRL (1M steps)": -40}),
    "MountainCarContinuous-v0": ({"RL Zoo": 95}, {"RL Zoo (20k steps)": 88}),
}
"""What is published for SAC and for PPO."""

JOBS = {task: (control.sac(task, ONCE), control.ppo(task, ONCE)) for task in CONTROL} | {
    env: (
        on_defaults(env, "sac", 50_000, seeds=ONCE, published=for_sac),
        on_defaults(env, "ppo", 500_000, seeds=ONCE, published=for_ppo),
    )
    for env, (for_sac, for_ppo) in GYM.items()
}
ROWS = (Row("confirming", "Never tuned on", "", [job for pair in JOBS.values() for job in pair]),)
SHEET = Sheet(
    "Never tuned on",
    ("Task", "SAC", "Published", "PPO", "Published"),
    [(task, sac, published(sac), ppo, published(ppo)) for task, (sac, ppo) in JOBS.items()],
    note="These were chosen before the tuning, and are run once. DeepMind Control has the budgets "
    "above. On Gym's three tasks, SAC has 50k steps and PPO 500k.",
)
