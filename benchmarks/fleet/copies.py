"""What the number of copies that Repertory chooses is worth on slow simulators.

The `sooner` rows time `repertory train` with no key but the environment, the algorithm and the
interval of checkpoints, against the same command at commit 88ac76c, which comes from the clone's
history. The time is from the command's start to the first checkpoint that judge.py scores at the
goal, on 100 episodes of the plain task. The earlier commit's runs mostly sleep, so its seeds run
side by side. Lest that count against it, its time is only what its copies slept until that
checkpoint. Ours run one at a time, and all of their time counts. `fixed-copies` adds the first
seed at set numbers of copies. These rows draw docs/copies.png, from every run that has been kept.

The `torchrl` rows give both systems the same copies of a simulator that sleeps for 20 ms, and the
same policy. Repertory trains PPO and evaluates, while TorchRL's AsyncBatchedCollector only
collects, in whichever of three modes is fastest in a trial on constant steps. There are as many
copies as Repertory chooses, and then twice as many. Both rates come from the copies' own diaries,
over the same length of time after the first batch. They are the seconds slept in each second, over
the mean step time, which takes the luck of the draw out of log-normal steps.
"""

import functools
import math
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

import yaml

from benchmarks import judge, results, simulators
from benchmarks.common import scratch, simulator
from benchmarks.fleet import copies_picture
from benchmarks.rows import Result, Row
from benchmarks.systems import TORCHRL, Failure, Usage, as_of, train_ours
from benchmarks.tables import listed
from benchmarks.time_to_score import TASKS, Task

BEFORE, CHOSEN = "88ac76c", "chosen"
PATIENCE_SECONDS = 3600
SETTLE_SECONDS, WINDOW_SECONDS, TRIAL_SECONDS = 2, 8, 3
MODES = ("threads", "shared memory", "process slots")


@dataclass(frozen=True)
class Race:
    title: str
    task: Task
    keys: dict
    times_sooner: float
    """The target."""
    fixed_copies: tuple[int, ...]
    """For the picture."""


RACES = {
    "lander": Race(
        "LunarLander's 200 with PPO, at 100 ms a step",
        TASKS["lunarlander-ppo"],
        {"env.id": simulator("lander"), "env.kwargs": {"seconds": 0.1, "sigma": 0}, "algo": "ppo"},
        times_sooner=3,
        fixed_copies=(32, 64, 128),
    ),
    "pendulum": Race(
        "Pendulum's -175 with SAC, at 500 ms a step",
        TASKS["pendulum-sac"],
        {"env.id": simulator("pendulum"), "env.kwargs": {"seconds": 0.5}, "algo": "sac"},
        times_sooner=5,
        fixed_copies=(4, 16),
    ),
}


@functools.cache
def judges():
    return judge.beside(niceness=19)


def copies_in(folder):
    return yaml.safe_load((folder / "run/config.yaml").read_text())["collect"]["streams"]


def race(name, entrant, seed):
    """`entrant` is `BEFORE`, `CHOSEN` or a number of copies."""
    task, keys, usage = RACES[name].task, RACES[name].keys, Usage()
    if entrant not in (BEFORE, CHOSEN):
        keys = keys | {"collect.streams": entrant}
    commit = BEFORE if entrant == BEFORE else None
    with scratch() as folder:
        run = train_ours(
            folder, None, keys, seed, task.every, None, PATIENCE_SECONDS, usage, commit
        )
        _, curve = judge.follow(task, run, PATIENCE_SECONDS, judges())
        copies = copies_in(folder)
    return {
        "race": name,
        "entrant": entrant,
        "seed": seed,
        "copies": copies,
        "curve": curve,
        "cores": usage.cores,
        "bytes": usage.bytes,
    }


def seconds_of(run):
    """To the score, which is endless for a run that never got there."""
    each = RACES[run["race"]]
    seconds = each.task.seconds(run["curve"])
    if run["entrant"] == BEFORE and math.isfinite(seconds):
        _, steps, _ = run["curve"][-1]
        return steps * each.keys["env.kwargs"]["seconds"] / run["copies"]
    return seconds


def sleeping_races(trials, jobs):
    """Runs that need little of the cores, side by side."""
    judges()
    with ThreadPoolExecutor(len(jobs)) as threads:
        return list(threads.map(lambda job: trials.once(race, *job), jobs))


def sooner(name, trials):
    as_of(BEFORE)  # Here, or several threads would unpack it.
    before = sleeping_races(trials, [(name, BEFORE, seed) for seed in trials.seeds])
    now = [trials.once(race, name, CHOSEN, seed) for seed in trials.seeds]
    theirs, ours = list(map(seconds_of, before)), list(map(seconds_of, now))
    draw()
    # A run of the earlier commit that never got there counts as the least that it could need.
    times = min(statistics.median(theirs), PATIENCE_SECONDS) / statistics.median(ours)
    return Result(
        f"{times:.1f}× sooner: {listed(ours, ',.0f', '; ')} s with "
        f"{listed([run['copies'] for run in now], 'd', '; ')} copies, against "
        f"{listed(theirs, ',.0f', '; ')} s with {before[0]['copies']}",
        times >= RACES[name].times_sooner,
    )


def fixed(trials):
    texts = []
    for name, each in RACES.items():
        runs = sleeping_races(trials, [(name, n, trials.seeds[0]) for n in each.fixed_copies])
        times = (f"{seconds_of(run):,.0f} s with {run['copies']}" for run in runs)
        texts.append(f"{name}: {'; '.join(times)}")
    draw()
    return Result(". ".join(texts))


def draw():
    """From all the runs that have been kept, once both tasks have some of today's."""
    panels = {each.title: {} for each in RACES.values()}
    for run in results.stored("fleet", "copies.race"):
        kind = {BEFORE: "before", CHOSEN: "chosen"}.get(run["entrant"], "fixed")
        if math.isfinite(seconds := seconds_of(run)):
            points = panels[RACES[run["race"]].title].setdefault(kind, [])
            points.append((run["copies"], seconds))
    if all("chosen" in runs for runs in panels.values()):
        copies_picture.draw(panels)


def rate(mode, copies, sigma, seed, seconds):
    """Steps a second, and the copies. `mode` is one of TorchRL's, or None for Repertory."""
    with scratch() as folder, scratch() as diary:
        kwargs = {"sigma": sigma, "diary": str(diary)}
        if mode:
            settings = {"mode": mode, "copies": copies, "kwargs": kwargs}
            run = TORCHRL.train(folder, None, settings, seed, threads=1, seconds=300)
        else:
            keys = {"env.id": simulator("Sleeper"), "env.kwargs": kwargs, "algo": "ppo"}
            keys |= {"collect.streams": copies} if copies else {}
            run = train_ours(folder, None, keys, seed, every=4096, seconds=300)
        with closing(run):
            if not next(run, None):
                raise Failure(f"{mode or 'Repertory'} had no batch after five minutes.")
            opened = time.time() + SETTLE_SECONDS
            time.sleep(SETTLE_SECONDS + seconds)
        copies = copies or copies_in(folder)
        slept = sum(
            max(min(start + length, opened + seconds) - max(start, opened), 0)
            for copy, _, start, length in simulators.read_diary(diary)
            if copy < copies  # The others evaluate.
        )
    return slept / seconds / simulators.STEP_SECONDS, copies


def against_torchrl(sigma, trials):
    chosen = [trials.once(rate, None, None, sigma, seed, WINDOW_SECONDS) for seed in trials.seeds]
    first = chosen[0][1]
    tried = {mode: trials.once(rate, mode, first, 0, 0, TRIAL_SECONDS)[0] for mode in MODES}
    mode = max(tried, key=tried.get)
    texts, ratios = [], []
    for factor in (1, 2):
        ours, theirs, counts = [], [], [factor * copies for _, copies in chosen]
        for seed, copies, default in zip(trials.seeds, counts, chosen, strict=True):
            case = copies, sigma, seed, WINDOW_SECONDS
            ours.append((default if factor == 1 else trials.once(rate, None, *case))[0])
            theirs.append(trials.once(rate, mode, *case)[0])
        ratios.append(statistics.median(ours) / statistics.median(theirs))
        texts.append(
            f"{ratios[-1]:.2f}× with {listed(sorted(set(counts)), 'd', ' or ')} copies: "
            f"{listed(ours, ',.0f', '; ')} against {listed(theirs, ',.0f', '; ')}"
        )
    modes = ", ".join(f"{mode} {found:,.0f}" for mode, found in tried.items())
    return Result(f"{'. '.join(texts)}. TorchRL's trial: {modes}", min(ratios) > 1)


ROWS = [
    *(
        Row(
            f"sooner-{name}",
            f"Time to {each.title}, against {BEFORE}",
            f"{each.times_sooner:g}× sooner",
            functools.partial(sooner, name),
        )
        for name, each in RACES.items()
    ),
    *(
        Row(
            f"torchrl-{name}",
            f"Steps a second at 20 ms a step, {title}, against TorchRL",
            "ahead",
            functools.partial(against_torchrl, sigma),
        )
        for name, title, sigma in (("constant", "constant", 0), ("lognormal", "log-normal", 2))
    ),
    Row("fixed-copies", "Time to the score, by a fixed number of copies", "", fixed),
]
