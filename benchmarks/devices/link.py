"""The arm's deadlines and its steps, behind a link that is slow and stalls, with kills.

The arm writes down each step that it takes. At the end, those are looked for in the replay buffer,
so the count owes nothing to what the services say of themselves.
"""

import json
import time
from collections import Counter

import numpy as np
import psutil

from benchmarks.common import scratch
from benchmarks.devices.arm import PERIOD
from benchmarks.devices.rig import LEAD_SECONDS, STALL_SECONDS, Rig
from benchmarks.rows import Result, Row
from benchmarks.tables import listed
from repertory.client import Replay
from repertory.experience.layout import Layout
from repertory.experience.rows import is_step

_SECONDS = LEAD_SECONDS + STALL_SECONDS + 5
_SETTINGS = {
    "algo.name": "sac",
    "algo.warmup_steps": 200,  # So that weights travel for nearly all of the time.
    "steps": 100_000,
}


def sessions(seed):
    """Three sessions. The arm is killed in the stall of the second, and the run in the third."""
    with scratch() as folder:
        rig = Rig(folder, is_apart=True)
        with rig.train(seed, _SETTINGS) as run:
            with rig.session(_SECONDS, 3 * seed):
                pass
            with rig.session(_SECONDS, 3 * seed + 1) as arm:
                time.sleep(LEAD_SECONDS + STALL_SECONDS - 2)
                arm.kill()
            with rig.session(_SECONDS, 3 * seed + 2) as arm:
                time.sleep(LEAD_SECONDS / 2)
                children = run.children(recursive=True)
                run.kill()
                psutil.wait_procs(children, timeout=10)
                with rig.resume():
                    arm.wait()
                    with Replay(rig.out) as replay:
                        stored = _stored(replay)
        calls = rig.calls()
    taken = Counter(_key(call["reward"], call["action"]) for call in calls if "reward" in call)
    milliseconds = 1000 * np.array([call["seconds"] for call in calls])
    return {
        "taken": taken.total(),
        "lost": (taken - stored).total(),
        "doubled": stored.total() - len(stored),
        "calls": len(calls),
        "missed": sum(call["late"] > PERIOD for call in calls),
        "stolen": _missed_by_host(calls),
        "median": np.median(milliseconds),
        "p99": np.percentile(milliseconds, 99),
        "longest": milliseconds.max(),
    }


def _missed_by_host(calls):
    """The misses that would be none without the time for which the host withheld the cores."""
    count, before = 0, calls[0]
    for call in calls:
        if call["late"] <= PERIOD:
            before = call
        else:
            count += call["late"] - (call["steal"] - before["steal"]) <= PERIOD
    return count


def _stored(replay):
    table = replay.table()
    new_rows = Layout(table.spec, slots=1).new_rows
    columns = {name: column[:, new_rows] for name, column in table.read().items()}
    steps = is_step(columns["flags"])
    return Counter(map(_key, columns["reward"][steps], columns["action"][steps]))


def _key(reward, action):
    return json.dumps(np.float32([reward, *action]).tolist())


def _figures(trials, *keys):
    runs = [trials.once(sessions, seed) for seed in trials.seeds]
    return ([run[key] for run in runs] for key in keys)


def deadlines(trials):
    keys = "missed", "calls", "stolen", "median", "p99", "longest"
    missed, calls, stolen, median, p99, longest = _figures(trials, *keys)
    excuse = f", and {listed(stolen, 'd')} of them by the host's pauses" if any(stolen) else ""
    return Result(
        f"{listed(missed, 'd')} of {listed(calls, ',', '; ')}{excuse}. A call's median is "
        f"{listed(median, '.1f')} ms, its 99th percentile {listed(p99, '.1f')} ms, and the longest "
        f"{listed(longest, '.1f')} ms",
        not any(missed),
    )


def losses(trials):
    taken, lost, doubled = _figures(trials, "taken", "lost", "doubled")
    return Result(
        f"{listed(lost, 'd')} lost and {listed(doubled, 'd')} doubled, "
        f"of {listed(taken, ',', '; ')}",
        not any(lost + doubled),
    )


ROWS = [
    Row("deadlines", "Steps that miss 50 ms", "none", deadlines),
    Row("losses", "Steps lost, over three sessions with two kills", "none", losses),
]
