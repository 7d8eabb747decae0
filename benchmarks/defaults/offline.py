"""IQL against cloning, on five logs of 100,000 steps. See logs.py for how they are made.

IQL's defaults were chosen on other teachers' logs, of Hopper and HalfCheetah. These were chosen
without trying them. All seeds learn from the same logs.
"""

import statistics
from functools import partial

from benchmarks.defaults.jobs import Job, Row, Sheet, scores
from benchmarks.defaults.logs import LOGS, path_of, stand_in
from benchmarks.rows import Result

LEAST_RATIO, LEAST_MEAN_RATIO = 0.9, 1.2


def job(name, algo):
    task = LOGS[name].task
    return Job(
        f"{name}-{algo}",
        {"env": f"envpool:{task}", "algo": algo},
        setup=lambda seed: {"demonstrations": str(path_of(name))},
        quick_setup=lambda seed: {"demonstrations": str(stand_in(task))},
    )


PAIRS = {name: (job(name, "iql"), job(name, "bc")) for name in LOGS}


def ratio(pair, found):
    """Of the two means over seeds."""
    iql, bc = (statistics.fmean(scores(found[each])) for each in pair)
    return iql / bc


def shown_ratio(pair, found):
    return f"{ratio(pair, found):.2f}" if all(found[each] for each in pair) else "-"


def judge(found):
    ratios = [ratio(pair, found) for pair in PAIRS.values()]
    least, mean = min(ratios), statistics.fmean(ratios)
    is_met = least >= LEAST_RATIO and mean >= LEAST_MEAN_RATIO
    return Result(f"At least {least:.2f}, and {mean:.2f} in the mean", is_met)


ROWS = (
    Row(
        "iql",
        "`iql`'s score over `bc`'s, on five logs",
        f"At least {LEAST_RATIO}, and {LEAST_MEAN_RATIO} in the mean",
        [each for pair in PAIRS.values() for each in pair],
        judge,
    ),
)
SHEET = Sheet(
    "Logs alone",
    ("Task", "The log", "`iql`", "`bc`", "Ratio"),
    [
        (LOGS[name].task, LOGS[name].description, *pair, partial(shown_ratio, pair))
        for name, pair in PAIRS.items()
    ],
    note="Each log has 100,000 steps of a PPO teacher, with Gaussian noise on its actions. IQL's "
    "defaults were chosen on other logs, of Hopper and HalfCheetah. Walker2d was never tuned on.",
)
