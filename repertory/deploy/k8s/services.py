"""What the containers of the actors, the replay service and the learner share."""

from collections.abc import Sequence
from typing import Any

from repertory.deploy.k8s.objects import Object
from repertory.deploy.k8s.pods import Volume, container, probes, secret_variable, variables
from repertory.deploy.k8s.run import ClusterRun
from repertory.deploy.k8s.spot import off_spot_nodes
from repertory.errors import EXIT_INTERRUPTED
from repertory.system.machine import ONE_THREAD

METRICS_PORT = 9100
GRPC_PORT = 50051
ACTING_PORT = 50061
TLS_FOLDER = "/etc/repertory-tls"


def service_container(
    name: str,
    image: str,
    volumes: Sequence[Volume],
    command: list[str],
    env: list[Object],
    ports: Sequence[Object] = (),
    **fields: Any,
) -> Object:
    # An environment's step can hold Python's lock, and with it the probes' thread.
    seconds = 60 if name == "actor" else 15
    alive, ready = ({"httpGet": {"path": p, "port": "metrics"}} for p in ("/healthz", "/readyz"))
    return container(
        name,
        image,
        volumes,
        command=command,
        env=env + variables({"REPERTORY_METRICS": f"0.0.0.0:{METRICS_PORT}", **ONE_THREAD}),
        ports=[*ports, {"name": "metrics", "containerPort": METRICS_PORT}],
        **fields,
        **probes(alive, ready, seconds),
    )


def shard_name(run: ClusterRun, shard: int) -> str:
    """Returns the name of a shard's pod, which is also that of its Service."""
    return f"{run.name}-replay-{shard}"


def client_variables(run: ClusterRun, token_key: str, shards: Sequence[int]) -> list[Object]:
    values = {"REPERTORY_REPLAY": ",".join(f"{shard_name(run, s)}:{GRPC_PORT}" for s in shards)}
    if run.resources.tls_secret:
        values["REPERTORY_TLS_CA"] = f"{TLS_FOLDER}/ca.crt"
    return [*variables(values), secret_variable("REPERTORY_TOKEN", run.resources.secret, token_key)]


def config_variables(run: ClusterRun) -> list[Object]:
    """Returns the config's secrets, for a container that runs the user's code."""
    return [secret_variable(name, run.resources.secret, name) for name in run.variables]


def tls_volumes(run: ClusterRun, *keys: str) -> list[Volume]:
    if not run.resources.tls_secret:
        return []
    items = [{"key": key, "path": key} for key in keys]
    secret = {"secretName": run.resources.tls_secret, "items": items}
    return [Volume.at(TLS_FOLDER, "tls", secret=secret)]


def tls_variables(run: ClusterRun) -> list[Object]:
    """Returns the variables that give a serving container its certificate."""
    files = {"REPERTORY_TLS_CERT": "tls.crt", "REPERTORY_TLS_KEY": "tls.key"}
    paths = {name: f"{TLS_FOLDER}/{file}" for name, file in files.items()}
    return variables(paths) if run.resources.tls_secret else []


def store_variables(run: ClusterRun) -> Object:
    """Returns the fields of a container that reads or writes at a URL."""
    secret = run.resources.store_secret
    return {"envFrom": [{"secretRef": {"name": secret}}]} if secret else {}


def stable_placement(run: ClusterRun) -> Object:
    """Returns the fields of a pod whose loss would cost a restart from a checkpoint."""
    return off_spot_nodes() if run.resources.spot else {}


def file_volumes(run: ClusterRun, files: dict[str, str]) -> list[Volume]:
    """Mounts each file by itself, so that it hides nothing else of the image."""
    mounts = [{"mountPath": path, "subPath": key} for key, path in files.items()]
    return [Volume("files", {"configMap": {"name": run.config_map}}, mounts)] if files else []


def failure_policy(*final_statuses: int) -> Object:
    """A pod that is told to leave is always replaced, and one with a final status never."""

    def on_exit(action: str, statuses: Sequence[int]) -> Object:
        return {"action": action, "onExitCodes": {"operator": "In", "values": list(statuses)}}

    evicted = {"type": "DisruptionTarget", "status": "True"}
    return {
        "rules": [
            {"action": "Ignore", "onPodConditions": [evicted]},
            on_exit("Ignore", [EXIT_INTERRUPTED]),
            on_exit("FailJob", final_statuses),
        ]
    }
