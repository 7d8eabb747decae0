"""All the objects of a run, sized by what checking its config found."""

from repertory.config.schema import Config
from repertory.errors import InputError
from repertory.k8s.actors import actors
from repertory.k8s.bundle import Shipment
from repertory.k8s.learner import learner
from repertory.k8s.network import network
from repertory.k8s.objects import Object
from repertory.k8s.replay import replay
from repertory.k8s.run import Allowance, Run, Table
from repertory.service.control import Verdict

_ACTORS_PER_SHARD = 8


def sized_run(
    name: str, allowance: Allowance, verdict: Verdict, shipment: Shipment, actors: int | None
) -> Run:
    config = Config.model_validate(verdict.config)
    shards = config.replay.shards
    if shards % allowance.learners:
        raise InputError(
            f"replay.shards is {shards}, which {allowance.learners} learners cannot share evenly. "
            f"Make it a multiple of {allowance.learners}."
        )
    if config.env.single_instance:
        actors = 1
    actors = actors or min(verdict.slots, _ACTORS_PER_SHARD * shards)
    if actors < shards:
        raise InputError(f"Each of {shards} shards needs an actor. Raise --actors to {shards}.")
    prioritized_rows = config.replay.rows if config.replay.prioritized else 0
    table = Table(verdict.table_bytes, verdict.is_persistent, prioritized_rows)
    # Named for its contents, so that a pod that starts late never gets other code than the rest.
    config_map = f"{name}-{shipment.digest}"
    return Run(name, allowance, table, actors, config_map, shipment.paths, shards)


def manifests(run: Run, shipment: Shipment) -> list[Object]:
    files = shipment.config_map(run.config_map, run.labels())
    return [files, *network(run), *replay(run), *learner(run), *actors(run)]
