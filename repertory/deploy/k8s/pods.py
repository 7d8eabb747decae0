"""Pods and containers that meet the `restricted` security profile."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from repertory.deploy.k8s.objects import MIB, Object

USER = 10001
"""The Dockerfile's."""


@dataclass(frozen=True)
class Volume:
    name: str
    source: Object
    mounts: Sequence[Object]

    @classmethod
    def at(cls, path: str, name: str, **source: Any) -> "Volume":
        return cls(name, source, [{"mountPath": path}])


SCRATCH = Volume.at("/tmp", "tmp", emptyDir={})


def container(name: str, image: str, volumes: Sequence[Volume], **fields: Any) -> Object:
    mounts = [{"name": volume.name, **mount} for volume in volumes for mount in volume.mounts]
    return {
        "name": name,
        "image": image,
        **fields,
        "volumeMounts": mounts,
        # So that `kubectl describe` shows why it stopped.
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }


def pod(
    labels: dict[str, str], main: Object, volumes: Sequence[Volume], is_movable: bool, **fields: Any
) -> Object:
    """A pod's template. The cluster autoscaler evicts a movable one to free its node."""
    annotations = {"cluster-autoscaler.kubernetes.io/safe-to-evict": str(is_movable).lower()}
    spec = {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": USER,
            "runAsGroup": USER,
            "fsGroup": USER,
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        **fields,
        "containers": [main],
        "volumes": [{"name": volume.name, **volume.source} for volume in volumes],
    }
    return {"metadata": {"labels": labels, "annotations": annotations}, "spec": spec}


def resources(cpu: float, cpu_limit: float, memory: int, gpus: int = 0) -> Object:
    shared = {"memory": f"{math.ceil(memory / MIB)}Mi"}
    if gpus:
        shared["nvidia.com/gpu"] = str(gpus)
    return {
        "requests": {"cpu": f"{cpu:g}", **shared},
        "limits": {"cpu": f"{cpu_limit:g}", **shared},
    }


def variables(values: dict[str, str]) -> list[Object]:
    return [{"name": name, "value": literal(value)} for name, value in values.items()]


def literal(text: str) -> str:
    """In a command or a variable, Kubernetes would expand `$(NAME)`."""
    return text.replace("$", "$$")


def secret_variable(name: str, secret: str, key: str) -> Object:
    return {"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}


def probes(alive: Object, ready: Object | None = None, seconds: int = 15) -> Object:
    """A container has ten minutes to start, which Redis may need to read its file.

    After that, it is killed once it has not answered for about `seconds`.
    """
    patient = {"periodSeconds": 5, "timeoutSeconds": 4}
    found = {
        "startupProbe": {**alive, **patient, "periodSeconds": 2, "failureThreshold": 300},
        # What hangs cannot save, and only a kill gives an exit status that a Job retries.
        "livenessProbe": {
            **alive,
            **patient,
            "failureThreshold": seconds // 5,
            "terminationGracePeriodSeconds": 2,
        },
    }
    return found | ({"readinessProbe": {**ready, **patient}} if ready else {})
