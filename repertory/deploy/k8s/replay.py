"""The shards. The service waits for each call to Redis, so the two share a pod."""

from collections.abc import Iterator

from repertory.deploy.k8s.objects import GIB, MIB, Object, claim, disruption_budget, resource
from repertory.deploy.k8s.pods import (
    SCRATCH,
    Volume,
    container,
    pod,
    probes,
    resources,
    secret_variable,
    variables,
)
from repertory.deploy.k8s.run import ClusterRun
from repertory.deploy.k8s.services import (
    GRPC_PORT,
    service_container,
    shard_name,
    stable_placement,
    tls_variables,
    tls_volumes,
)

REDIS_IMAGE = "redis:7.4"

_REDIS_PORT = 6379
_REDIS_CA_FOLDER = "/etc/repertory-redis"
_REDIS_FILES = Volume.at("/data", "data", emptyDir={})
_SUM_TREE_BYTES_PER_ROW = 32


def replay(run: ClusterRun) -> Iterator[Object]:
    name, labels = f"{run.name}-replay", run.labels("replay")
    spec = {
        "serviceName": name,
        "replicas": run.shards,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": labels},
        "template": _pod(run),
    }
    if run.table.is_persistent and not run.resources.redis:
        # The append-only file doubles before it is rewritten, and the new one is made beside it.
        size = 3 * run.table.bytes // run.shards + GIB
        spec["volumeClaimTemplates"] = [claim(_REDIS_FILES.name, labels, size)]
    yield resource("StatefulSet", name, labels, spec=spec)
    yield resource("Service", name, labels, spec={"clusterIP": "None", "selector": labels})
    # A pod's own DNS name would do, but clients are slow to notice that its address has changed.
    for shard in range(run.shards):
        selector = {"statefulset.kubernetes.io/pod-name": shard_name(run, shard)}
        ports = [{"name": "grpc", "port": GRPC_PORT, "targetPort": "grpc"}]
        spec = {"selector": selector, "ports": ports}
        yield resource("Service", shard_name(run, shard), labels, spec=spec)
    yield disruption_budget(name, labels, maxUnavailable=1)


def _pod(run: ClusterRun) -> Object:
    volumes = [SCRATCH, *tls_volumes(run, "tls.crt", "tls.key")]
    if ca := run.resources.redis_ca:
        secret = {"secretName": ca, "items": [{"key": "ca.crt", "path": "ca.crt"}]}
        volumes.append(Volume.at(_REDIS_CA_FOLDER, "redis-ca", secret=secret))
    labels, main, placement = run.labels("replay"), _service(run, volumes), stable_placement(run)
    if run.resources.redis:
        return pod(labels, main, volumes, is_movable=False, **placement)
    unclaimed = [] if run.table.is_persistent else [_REDIS_FILES]
    return pod(
        labels,
        main,
        volumes + unclaimed,
        is_movable=False,
        initContainers=[_redis(run)],
        **placement,
    )


def _service(run: ClusterRun, volumes: list[Volume]) -> Object:
    values = {
        "REPERTORY_LISTEN": f"0.0.0.0:{GRPC_PORT}",
        "REPERTORY_REDIS": run.resources.redis or f"redis://127.0.0.1:{_REDIS_PORT}",
    }
    if run.resources.redis_ca:
        joint = "&" if "?" in values["REPERTORY_REDIS"] else "?"
        values["REPERTORY_REDIS"] += f"{joint}ssl_ca_certs={_REDIS_CA_FOLDER}/ca.crt"
    secrets = [
        secret_variable("REPERTORY_REDIS_PASSWORD", run.resources.secret, "redis-password"),
        secret_variable("REPERTORY_LEARNER_TOKEN", run.resources.secret, "learner-token"),
        secret_variable("REPERTORY_ACTOR_TOKEN", run.resources.secret, "actor-token"),
    ]
    sum_tree = _SUM_TREE_BYTES_PER_ROW * run.table.prioritized_rows // run.shards
    return service_container(
        "replay",
        run.resources.image,
        volumes,
        ["repertory-replay"],
        variables(values) + tls_variables(run) + secrets,
        ports=[{"name": "grpc", "containerPort": GRPC_PORT}],
        resources=resources(0.5, 2, GIB + sum_tree),
    )


def _redis(run: ClusterRun) -> Object:
    """A sidecar, which starts before the service and stops after it."""
    settings = {
        "bind": "127.0.0.1",
        "port": str(_REDIS_PORT),
        "requirepass": "$(REDISCLI_AUTH)",
        "dir": "/data",
        "save": "",
        "appendonly": "yes" if run.table.is_persistent else "no",
        "maxmemory-policy": "noeviction",
    }
    flags = [word for key, value in settings.items() for word in (f"--{key}", value)]
    copies = 2 if run.table.is_persistent else 1  # Rewriting the append-only file forks.
    return container(
        "redis",
        REDIS_IMAGE,
        [_REDIS_FILES],
        restartPolicy="Always",
        command=["redis-server", *flags],
        env=[secret_variable("REDISCLI_AUTH", run.resources.secret, "redis-password")],
        resources=resources(0.5, 2, copies * run.table.bytes // run.shards + 512 * MIB),
        # A busy node is slow to start the command, and a restart must read the whole file again.
        **probes(
            {"exec": {"command": ["redis-cli", "-e", "-p", str(_REDIS_PORT), "ping"]}}, seconds=60
        ),
    )
