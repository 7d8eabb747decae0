"""The actors: one Job for each shard, which ends with the run."""

from collections.abc import Iterator

from repertory.errors import InputError
from repertory.k8s.objects import Object, disruption_budget, resource
from repertory.k8s.pods import SCRATCH, pod, resources
from repertory.k8s.run import ClusterRun
from repertory.k8s.services import (
    client_variables,
    failure_policy,
    file_volumes,
    service_container,
    tls_volumes,
)


def actors(run: ClusterRun) -> Iterator[Object]:
    for shard in range(run.shards):
        name, count = f"{run.name}-actors-{shard}", run.actors_of(shard)
        labels = run.labels("actor") | {"repertory/shard": str(shard)}
        spec = {
            # Any other Job has one back-off for all its pods, which grows with every preemption.
            "completionMode": "Indexed",
            "completions": count,
            "parallelism": count,
            "backoffLimitPerIndex": 10,
            "podFailurePolicy": failure_policy(InputError.exit_status),
            "template": _pod(run, shard, labels),
        }
        yield resource("Job", name, labels, spec=spec)
        # A shard without actors stops the run, but a lone one must not block a drain.
        if count > 1:
            yield disruption_budget(name, labels, minAvailable=1)


def _pod(run: ClusterRun, shard: int, labels: dict[str, str]) -> Object:
    volumes = [SCRATCH, *file_volumes(run, run.files), *tls_volumes(run, "ca.crt")]
    actor = service_container(
        "actor",
        run.resources.image,
        volumes,
        ["repertory-actor", "--until-done"],
        client_variables(run, "actor-token", [shard]),
        # It steps on one thread, and sends on another.
        resources=resources(1, 2, run.resources.actor_memory),
    )
    return pod(labels, actor, volumes, is_movable=True, restartPolicy="Never")
