"""What large weights cost the network, the replay service and the start of a run.

Every call has TLS and a token. Bytes are counted at the actor's link, with all headers. Memory is
the service's peak resident set, with a light learner that changes every byte of each version and
publishes off-policy, for every fetch. The other rows have a real learner and a real actor. Their
weights are a table, as in `ballast.py`, and SAC makes few updates, so that two cores are not the
limit. Versions still come several times faster than the slow link can carry them.
"""

import json
import re
import time
from pathlib import Path

from benchmarks.common import simulator
from benchmarks.fleet.cluster import Cluster
from benchmarks.fleet.joining import is_even, planned
from benchmarks.fleet.light import Crowd, LightLearner
from benchmarks.fleet.network import isolated
from benchmarks.rows import Result, Row
from benchmarks.tables import listed
from repertory.transport.weights_reader import WeightsReader

MBIT = 20
COPIES, STEP_SECONDS = 8, 0.05
VERSIONS = 50
SECONDS = 30
SLOW_LINK_STEPS = 12_000
WIDE = [5000, 5000]

_TABLE = f"{Path(__file__).with_name('ballast.py')}:Table"


def _sleepers(seed, megabytes, updates_per_fetch):
    """SAC on copies that sleep, with so many megabytes of trained weights."""
    return {
        "env.id": simulator("Sleeper"),
        "env.kwargs": {"seconds": STEP_SECONDS, "continuous": True},
        "algo": {"name": "sac", "updates_per_step": 1 / 64, "warmup_steps": 500},
        "algo.updates_per_fetch": updates_per_fetch,
        "network.module": {"id": _TABLE, "kwargs": {"megabytes": megabytes}},
        "collect.streams": COPIES,
        "compile": False,
        "steps": 10**9,
        "seed": seed,
    }


@isolated
def frozen_bytes(network, seed):
    cluster, host, reader = Cluster(network), network.host(), WeightsReader()
    module = {"id": _TABLE, "kwargs": {"megabytes": 16, "is_frozen": True}}
    settings = {"env": "CartPole-v1", "algo": "ppo", "network.module": module, "compile": False}
    cluster.learner(settings | {"steps": 10**9, "seed": seed})
    cluster.actor(host)
    cluster.wait(lambda status: status.progress.updates)
    cluster.wait(lambda _: reader.newest(cluster.clients[0]).version >= VERSIONS)
    return host.received_bytes


@isolated
def service_memory(network, megabytes, actors, seed):
    cluster = Cluster(network)
    (service,) = cluster.replays
    # At full speed, a fleet's blocks and fetches would leave the service little time for weights.
    kind, step_seconds = ("sac", 0.001) if actors == 1 else ("sac-32", 0.01)
    spec = planned(kind, actors).spec("run")
    learner = LightLearner(cluster.clients[0], spec, megabytes * 10**6)
    crowd = Crowd(cluster, network.host(), step_seconds)
    crowd.resize(actors)
    cluster.wait(is_even(actors))
    cluster.wait(
        lambda _: crowd.counts()["versions"] >= max(3 * actors, 10), seconds=900, poll_seconds=1
    )
    learner.close()
    status = Path(f"/proc/{service.pid}/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])


@isolated
def share_of_ideal(network, seed):
    cluster = Cluster(network)
    cluster.learner(_sleepers(seed, megabytes=10, updates_per_fetch=2))
    cluster.actor(network.host(mbit=MBIT))
    cluster.wait(lambda status: status.progress.updates)
    # Steps are counted by heartbeats, so both ends are taken just as one comes.
    first, began = _next_count(cluster)
    time.sleep(SECONDS)
    last, ended = _next_count(cluster)
    status = cluster.status()
    rate = (last - first) / (ended - began)
    return {"share": rate * STEP_SECONDS / COPIES, "seconds": status.actors[0].weights_seconds}


def _next_count(cluster):
    known = cluster.status().steps_taken
    status = cluster.wait(lambda status: status.steps_taken > known, poll_seconds=0.02)
    return status.steps_taken, time.monotonic()


@isolated
def run_over_slow_link(network, seed):
    cluster = Cluster(network)
    settings = _sleepers(seed, megabytes=100, updates_per_fetch=32)
    learner = cluster.learner(settings | {"steps": SLOW_LINK_STEPS})
    cluster.actor(network.host(mbit=MBIT))
    cluster.wait(lambda _: learner.poll() is not None, seconds=1800, poll_seconds=2)
    return json.loads((cluster.out / "summary.json").read_text())


@isolated
def seconds_to_start(network, seed):
    """From starting a learner and an actor to the first step."""
    cluster = Cluster(network)
    began = time.monotonic()
    cluster.learner({"env": "CartPole-v1", "algo": "ppo", "network.hidden": WIDE, "seed": seed})
    cluster.actor(network.host())
    cluster.wait(lambda status: status.steps_taken)
    return time.monotonic() - began


def frozen(trials):
    sent = [trials.once(frozen_bytes, seed) / 16e6 for seed in trials.seeds]
    return Result(f"{listed(sent, '.2f')} × 16 MB", max(sent) <= 1.5)


def memory(megabytes, actors, most):
    def measure(trials):
        peaks = [trials.once(service_memory, megabytes, actors, s) / 1e9 for s in trials.seeds]
        return Result(f"{listed(peaks, '.2f')} GB", max(peaks) <= most)

    return measure


def share(trials):
    runs = [trials.once(share_of_ideal, seed) for seed in trials.seeds]
    shares, seconds = ([run[key] for run in runs] for key in ("share", "seconds"))
    text = f"{listed(shares, '.0%')} (a version takes {listed(seconds, '.1f')} s)"
    return Result(text, min(shares) >= 0.8)


def trains(trials):
    """Random actions earn 0, and the best earn 200."""
    summaries = [trials.once(run_over_slow_link, seed) for seed in trials.seeds]
    returns = [summary["best_return"] or 0 for summary in summaries]
    is_met = min(returns) > 50 and all(summary["status"] == "finished" for summary in summaries)
    return Result(f"returns of {listed(returns, '.0f')}", is_met)


def start(trials):
    seconds = [trials.once(seconds_to_start, seed) for seed in trials.seeds]
    return Result(f"{listed(seconds, '.1f')} s")


ROWS = [
    Row("frozen", "Bytes to an actor over 50 versions, with 16 MB frozen", "1.5 × 16 MB", frozen),
    Row(
        "memory-fleet",
        "The replay service's memory with 10 MB of weights and 100 actors",
        "0.4 GB",
        memory(10, 100, most=0.4),
    ),
    Row("memory-large", "Likewise with 400 MB and one actor", "1.2 GB", memory(400, 1, most=1.2)),
    Row(
        "slow-link",
        "Share of the ideal rate with 10 MB of trained weights over 20 Mbit/s, off-policy",
        "80%",
        share,
    ),
    Row("slow-link-large", "100 MB of weights over 20 Mbit/s", "trains", trains),
    Row("wide-start", "Time to the first step with layers of 5,000 × 5,000", "", start),
]
