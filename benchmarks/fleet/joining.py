"""What a fleet costs the replay service, as its actors join, collect and leave.

Every call crosses from one network namespace to another, with TLS and a token. Each light actor
has one copy, which takes 100 ms a step. Their table is the one planned for PPO or SAC, and their
learner answers each fetch at once with new weights. CPU time is that of all the service's threads.

The real actors each have eight sleeping copies and a host of their own, 20 ms away, and a real
learner trains PPO on their steps.
"""

import statistics
import time

from gymnasium.spaces import Box

from benchmarks.common import simulator
from benchmarks.fleet.cluster import Cluster
from benchmarks.fleet.light import Crowd, LightLearner
from benchmarks.fleet.network import isolated
from benchmarks.rows import Result, Row
from benchmarks.tables import listed
from repertory.config.draft import Draft
from repertory.planning.resolve import resolve
from repertory.spaces.agent import Spaces

STEP_SECONDS = 0.1
SECONDS = 16
REAL_ACTORS, COPIES_EACH = 20, 8
_FOR_EVER = 10**6
"""Seconds for a step of actors that are only to join."""
_SETTINGS = {
    "ppo": {"algo.name": "ppo"},
    "sac": {"algo.name": "sac"},
    # By default, more copies make shorter blocks. This tells their cost from that of more actors.
    "ppo-32": {"algo.name": "ppo", "collect.block_length": 32, "collect.rollouts": 100},
    # No learner makes an update for each of 10,000 steps a second.
    "sac-32": {
        "algo": {"name": "sac", "updates_per_step": 0.01, "warmup_steps": 1000},
        "collect.block_length": 32,
    },
}


def planned(kind, actors):
    draft = Draft()
    settings = {"collect.streams": actors, "collect.slots": actors}
    # The environment must exist, but is never made.
    draft.update({"env": "Pendulum-v1", "steps": 10**9, **settings, **_SETTINGS[kind]}, "fleet")
    return resolve(draft, Spaces.of(Box(-1, 1, (8,)), Box(-1, 1, (2,))))


def is_even(actors):
    """The condition that so many have joined, and share all slots."""

    def holds(status):
        shares = [len(actor.slots) for actor in status.actors]
        has_all = len(shares) == actors and 0 < sum(shares) == status.slots
        return has_all and max(shares) - min(shares) <= 1

    return holds


@isolated
def messages_to_join(network, actors, repeat):
    """Assignments sent as actors come and go one by one, so that none is saved by merging."""
    cluster = Cluster(network)
    LightLearner(cluster.clients[0], planned("ppo", actors).spec("run"))
    crowd = Crowd(cluster, network.host(), _FOR_EVER)

    def sent_by(sizes):
        before = crowd.counts()
        for size in sizes:
            crowd.resize(size)
            cluster.wait(is_even(size), poll_seconds=0.005)
        time.sleep(1)
        return (crowd.counts() - before)["assignments"]

    return {"join": sent_by(range(1, actors + 1)), "leave": sent_by(reversed(range(1, actors)))}


@isolated
def light_fleet(network, kind, actors, repeat):
    cluster, plan = Cluster(network), planned(kind, actors)
    (service,) = cluster.replays
    learner = LightLearner(cluster.clients[0], plan.spec("run"))
    crowd = Crowd(cluster, network.host(), STEP_SECONDS)
    began = time.monotonic()
    crowd.resize(actors)
    cluster.wait(is_even(actors), poll_seconds=0.5)
    join_seconds = time.monotonic() - began
    time.sleep(2 * plan.layout.spec.block_length * STEP_SECONDS)
    began, used, counts = time.monotonic(), _cpu_seconds(service), crowd.counts()
    time.sleep(SECONDS)
    used, counts = _cpu_seconds(service) - used, crowd.counts() - counts
    seconds, steps = time.monotonic() - began, counts["stored"] * plan.layout.block_rows
    cluster.wait(is_even(actors))
    learner.close()
    return {
        "join_seconds": join_seconds,
        "micros": 1e6 * used / steps,
        "share": steps / seconds * STEP_SECONDS / actors,
        "cores": used / seconds,
        "megabytes": service.memory_info().rss / 1e6,
        "messages_per_block": counts["assignments"] / counts["stored"],
        "reconnects": crowd.counts()["reconnects"],
    }


@isolated
def real_fleet(network, count, seed):
    cluster, copies = Cluster(network), count * COPIES_EACH
    (service,) = cluster.replays
    actors = [cluster.actor(network.host(round_trip=0.02)) for _ in range(count)]
    cluster.wait(lambda status: len(status.actors) == count, poll_seconds=1)
    env = {"id": simulator("Sleeper"), "kwargs": {"seconds": STEP_SECONDS}}
    settings = {"env": env, "algo": "ppo", "collect.streams": copies, "steps": 10**9}
    cluster.learner(settings | {"seed": seed, "compile": False}, host=network.host())
    cluster.wait(is_even(count), poll_seconds=1)
    steps = cluster.wait(lambda status: status.progress.updates, poll_seconds=1).steps_taken
    began, used = time.monotonic(), _cpu_seconds(service)
    time.sleep(2 * SECONDS)
    steps = cluster.wait(is_even(count)).steps_taken - steps
    seconds, used = time.monotonic() - began, _cpu_seconds(service) - used
    processes = [each for actor in actors for each in (actor, *actor.children(recursive=True))]
    return {
        "share": steps / seconds * STEP_SECONDS / copies,
        "micros": 1e6 * used / steps,
        "megabytes": sum(each.memory_full_info().pss for each in processes) / 1e6 / count,
    }


def _cpu_seconds(process):
    """Exactly, where psutil counts ticks. The clock's number is what clock_getcpuclockid gives."""
    return time.clock_gettime(~process.pid << 3 | 2)


def _each(runs, key, form):
    return listed([run[key] for run in runs], form)


def messages(trials):
    runs = [trials.once(messages_to_join, 200, seed) for seed in trials.seeds]
    text = f"{_each(runs, 'join', 'd')}, and {_each(runs, 'leave', 'd')} to leave"
    return Result(text, max(run["join"] for run in runs) <= 1000)


def light(kind, words):
    def measure(trials):
        sizes = [
            [trials.once(light_fleet, kind, actors, seed) for actors in (100, 1000)]
            for seed in trials.seeds
        ]
        few, many = zip(*sizes, strict=True)
        cost = [statistics.median(run["micros"] for run in runs) for runs in (few, many)]
        text = (
            f"{cost[1] / cost[0]:.2f}×: {_each(many, 'micros', '.0f')} µs against "
            f"{_each(few, 'micros', '.0f')}. "
            f"They joined in {_each(many, 'join_seconds', '.0f')} s, "
            f"and reached {_each(many, 'share', '.0%')} of the ideal rate, with "
            f"{_each(many, 'cores', '.2f')} cores and {_each(many, 'megabytes', '.0f')} MB"
        )
        return Result(text, cost[1] <= 1.5 * cost[0])

    title = f"CPU for a step of {words}, with 1,000 light actors against 100"
    return Row(f"light-{kind}", title, "at most 1.5×", measure)


def real(trials):
    runs = [trials.once(real_fleet, REAL_ACTORS, seed) for seed in trials.seeds]
    return Result(
        f"{_each(runs, 'share', '.0%')} of the ideal rate, "
        f"{_each(runs, 'micros', '.0f')} µs of the service's CPU for a step, "
        f"and {_each(runs, 'megabytes', '.0f')} MB for an actor"
    )


ROWS = [
    Row("join", "Messages for 200 actors to join", "at most 1,000", messages),
    light("ppo-32", "PPO in blocks of 32"),
    light("sac-32", "SAC in blocks of 32"),
    Row("real", f"{REAL_ACTORS} real actors with {COPIES_EACH} copies each", "", real),
    light("ppo", "PPO in its default blocks"),
]
