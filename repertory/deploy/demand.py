"""How many actors a shard could use, for whatever starts and stops them."""

import math

from repertory.runs.results import copies_set_the_pace
from repertory.v1.replay_pb2 import GetStatusResponse

_STARVED = 0.35
"""Of the learner's time, spent waiting."""
_CORES_PER_ACTOR = 0.7
_MAX_CORES = 10_000


def wanted_actors(status: GetStatusResponse) -> int:
    """0 while there is nothing to go by. It expects each actor in a container of one core."""
    actors = len(status.actors)
    if status.outcome or status.stall or not (actors and status.progress.updates):
        return 0
    cores = sum(actor.cores for actor in status.actors if 0 < actor.cores < _MAX_CORES)
    needed = max(math.ceil(cores / _CORES_PER_ACTOR), 1)
    if status.bottleneck != "actors":
        return min(needed, actors)
    # Copies that only sleep are no faster on more machines.
    would_help = needed > actors or not copies_set_the_pace(status)
    if would_help and status.progress.waiting_share > _STARVED:
        return min(2 * actors, status.slots or 2 * actors)
    return actors
