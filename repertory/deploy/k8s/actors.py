"""The actors: one Job for each shard, which ends with the run."""

from collections.abc import Iterator

from repertory.deploy.k8s.objects import Object, disruption_budget, resource
from repertory.deploy.k8s.pods import SCRATCH, pod, resources, secret_variable
from repertory.deploy.k8s.run import ClusterRun
from repertory.deploy.k8s.services import (
    ACTING_PORT,
    client_variables,
    config_variables,
    failure_policy,
    file_volumes,
    service_container,
    tls_variables,
    tls_volumes,
)
from repertory.deploy.k8s.spot import on_spot_nodes
from repertory.errors import InputError


def actors(run: ClusterRun) -> Iterator[Object]:
    for shard in range(run.shards):
        name, count = job_name(run, shard), run.actors_of(shard)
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
    if run.is_outside:
        ports = [{"name": "acting", "port": ACTING_PORT, "targetPort": "acting"}]
        spec = {"selector": run.labels("actor"), "ports": ports}
        yield resource("Service", f"{run.name}-acting", run.labels("actor"), spec=spec)


def job_name(run: ClusterRun, shard: int) -> str:
    return f"{run.name}-actors-{shard}"


def _pod(run: ClusterRun, shard: int, labels: dict[str, str]) -> Object:
    command, keys, ports = ["repertory-actor", "--until-done"], ["ca.crt"], []
    env = client_variables(run, "actor-token", [shard]) + config_variables(run)
    if run.is_outside:
        command.append(f"--listen=0.0.0.0:{ACTING_PORT}")
        keys += ["tls.crt", "tls.key"]
        ports.append({"name": "acting", "containerPort": ACTING_PORT})
        token = secret_variable("REPERTORY_CLIENT_TOKEN", run.resources.secret, "client-token")
        env += [token, *tls_variables(run)]
    volumes = [SCRATCH, *file_volumes(run, run.files), *tls_volumes(run, *keys)]
    # It steps on one thread, and sends on another.
    size = resources(1, 2, run.resources.actor_memory)
    actor = service_container(
        "actor", run.resources.image, volumes, command, env, ports, resources=size
    )
    placement = on_spot_nodes(labels) if run.resources.spot else {}
    return pod(labels, actor, volumes, is_movable=True, restartPolicy="Never", **placement)
