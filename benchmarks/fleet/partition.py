"""A run across hosts, whose actor is far away, and is cut off until the service has given it up.

The environment itself writes down each step that it takes. At the end, those are looked for in the
replay buffer, so the count owes nothing to what the services say of themselves.
"""

import json
from collections import Counter

from benchmarks.fleet.cluster import Cluster
from benchmarks.fleet.network import isolated
from benchmarks.fleet.witness import EPISODE_STEPS, Witness, testimony
from benchmarks.rows import Result, Row
from benchmarks.tables import listed
from repertory.client.table import Table
from repertory.experience.layout import Layout
from repertory.experience.rows import is_step
from repertory.v1.replay_pb2 import StopRunRequest

ROUND_TRIP_SECONDS = 0.08
SCORE = 0.9 * EPISODE_STEPS
"""A random policy has half of `EPISODE_STEPS`."""
_CLEAR_SCORE = 0.95 * EPISODE_STEPS
COPIES = 8
SETTINGS = {
    "env.id": f"{Witness.__module__}:{Witness.__name__}",
    "algo": {"name": "dqn", "learning_rate": 0.01, "gamma": 0.5, "warmup_steps": 200},
    "network.hidden": [16],
    "collect": {"streams": COPIES, "block_length": 16, "workers": False},
    "evaluation": {"every": 1000, "episodes": 20},
    "steps": 10**6,
    "compile": False,
    "log_seconds": 0.2,
}


@isolated
def partitioned(network, seed):
    cluster = Cluster(network)
    diary, gate = network.folder / "diary", network.folder / "gate"
    far = network.host(ROUND_TRIP_SECONDS)
    actor = cluster.actor(far)
    own = {"seed": seed, "env.kwargs": {"diary": str(diary), "gate": str(gate), "copies": COPIES}}
    learner = cluster.learner(SETTINGS | own, host=network.host())
    cluster.wait(lambda status: status.epoch.number)
    diary.touch()  # Only now, since the check before a run takes steps too.
    cluster.wait(lambda status: status.progress.updates and testimony(diary))

    # An actor in mid-step has credit, so it is sure to send a block into the partition.
    gate.touch()
    cluster.wait(lambda _: gate.read_text())
    far.cut()
    taken_before = len(testimony(diary))
    gate.unlink()
    before = cluster.wait(lambda status: not status.actors).progress.env_steps
    taken_meanwhile = len(testimony(diary)) - taken_before
    far.heal()
    cluster.wait(lambda status: status.progress.env_steps > before + 2000)
    status = cluster.wait(lambda status: status.progress.evaluation_return >= _CLEAR_SCORE)

    (client,) = cluster.clients
    client.call(client.stub.StopRun, StopRunRequest())
    cluster.finish(learner, actor)
    summary = json.loads((cluster.out / "summary.json").read_text())
    taken, stored = testimony(diary), _stored(Table(client, status.epoch.run_id))
    return {
        "round_trip": far.round_trip(),
        "score": summary["best_return"],
        "taken": len(taken),
        "taken_while_cut": taken_meanwhile,
        "lost": len(set(taken) - set(stored)),
        "doubled": stored.total() - len(stored),
        "stored": stored.total(),
        "counted": summary["env_steps"],
    }


def _stored(table):
    """How often each observation is in the table as that of a step."""
    columns, new = table.read(), Layout(table.spec, slots=1).new_rows
    observations = columns["observation"][:, new][is_step(columns["flags"][:, new])]
    return Counter(observation.tobytes() for observation in observations)


def losses(trials):
    runs = [trials.once(partitioned, seed) for seed in trials.seeds]
    scores, taken, lost, doubled = (
        [run[key] for run in runs] for key in ("score", "taken", "lost", "doubled")
    )
    return Result(
        f"{listed(lost, 'd')} lost and {listed(doubled, 'd')} doubled, "
        f"of {listed(taken, ',', '; ')}. Scores {listed(scores, '.1f')}",
        not any(lost + doubled) and min(scores) >= SCORE,
    )


ROWS = [Row("partition", "Steps lost in a partition", f"none, and a score of {SCORE:g}", losses)]
