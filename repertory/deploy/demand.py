"""The rule for how many actors a run could use, on one machine and on a cluster."""

import math

from repertory.runs.results import copies_set_the_pace
from repertory.v1.replay_pb2 import GetStatusResponse

_STARVED_SHARE = 0.35
"""A learner that waits for more than this share of its time gets more actors."""
_CORES_PER_ACTOR = 0.7
_MAX_CORES = 10_000


def wanted_actors(status: GetStatusResponse, in_containers: bool) -> int:
    """Returns how many actors would help, or 0 while there is nothing to go by.

    Actors `in_containers` have about one core each. Those on one machine share all its cores, so
    the load that they report says nothing of their number.
    """
    actors, progress = len(status.actors), status.progress
    has_a_pace = progress.updates and progress.steps_per_second
    if status.outcome or status.stall or not (actors and has_a_pace):
        return 0
    busy = _busy_actors(status) if in_containers else actors
    if status.bottleneck != "actors":
        return min(busy, actors)
    # Copies that only sleep are no faster with more actors.
    would_help = busy > actors or not copies_set_the_pace(status)
    if would_help and progress.waiting_share > _STARVED_SHARE:
        return min(2 * actors, status.slots or 2 * actors)
    return actors


def _busy_actors(status: GetStatusResponse) -> int:
    """Returns the number of containers that the actors' load would fill."""
    cores = sum(actor.cores for actor in status.actors if 0 < actor.cores < _MAX_CORES)
    return max(math.ceil(cores / _CORES_PER_ACTOR), 1)
