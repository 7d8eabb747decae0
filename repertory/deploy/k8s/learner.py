"""The learner's Job, the volume with the run folder, and a pod from which to copy that."""

from collections.abc import Iterator

from repertory.deploy.k8s.objects import MIB, Object, claim, resource
from repertory.deploy.k8s.pods import SCRATCH, Volume, container, literal, pod, resources, variables
from repertory.deploy.k8s.run import ClusterRun
from repertory.deploy.k8s.services import (
    client_variables,
    config_variables,
    failure_policy,
    file_volumes,
    service_container,
    stable_placement,
    store_variables,
    tls_volumes,
)
from repertory.errors import InputError, RunError

CONFIG_KEY = "config.yaml"

_CONFIG = f"/etc/repertory/{CONFIG_KEY}"
_RUNS = "/runs"


def learner(run: ClusterRun) -> Iterator[Object]:
    if run.resources.out:
        yield learner_job(run)
        return
    yield claim(f"{run.name}-folder", run.labels("learner"), run.resources.storage)
    yield learner_job(run)
    yield _results(run)


def learner_job(run: ClusterRun) -> Object:
    spec = {
        "backoffLimit": 6,
        # The actors leave a run that has failed, so a new learner would wait for ever.
        "podFailurePolicy": failure_policy(RunError.exit_status, InputError.exit_status),
        "template": _pod(run),
    }
    return resource("Job", f"{run.name}-learner", run.labels("learner"), spec=spec)


def _pod(run: ClusterRun) -> Object:
    given, count = run.resources, run.resources.learners
    volumes = [
        SCRATCH,
        *([] if given.out else [_folder(run)]),
        *file_volumes(run, {CONFIG_KEY: _CONFIG, **run.files}),
        *tls_volumes(run, "ca.crt"),
    ]
    program = ["repertory-learner"]
    if count > 1:
        program = ["repertory-learners", str(count)]
        # NCCL needs more than the 64 MiB that a container has.
        volumes.append(Volume.at("/dev/shm", "shm", emptyDir={"medium": "Memory"}))
    cpus, gpus = count * given.learner_cpus, count if given.gpu else 0
    main = service_container(
        "learner",
        given.learner_image or given.image,
        volumes,
        [
            *program,
            _CONFIG,
            "--trust-code",  # A new pod does not remember that it trained the run.
            "--out",
            literal(given.out or f"{_RUNS}/{run.name}"),
            "--resume",
        ],
        client_variables(run, "learner-token", range(run.shards))
        + config_variables(run)
        + variables({"REPERTORY_DEVICE": "cuda" if given.gpu else "cpu"}),
        resources=resources(cpus, cpus, count * given.learner_memory, gpus),
        **store_variables(run),
    )
    on_gpus = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}
    return pod(
        run.labels("learner"),
        main,
        volumes,
        is_movable=False,
        restartPolicy="Never",
        terminationGracePeriodSeconds=120,
        **({"tolerations": [on_gpus]} if given.gpu else {}),
        **({"serviceAccountName": given.service_account} if given.service_account else {}),
        **stable_placement(run),
    )


def _results(run: ClusterRun) -> Object:
    """Returns a Deployment to scale up for copying results, which an ended pod cannot give."""
    labels, volumes = run.labels("results"), [_folder(run)]
    main = container(
        "results",
        run.resources.image,
        volumes,
        command=["sleep", "infinity"],
        workingDir=_RUNS,
        resources=resources(0.1, 1, 128 * MIB),
    )
    template = pod(labels, main, volumes, is_movable=True, terminationGracePeriodSeconds=1)
    spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
    return resource("Deployment", f"{run.name}-results", labels, spec=spec)


def _folder(run: ClusterRun) -> Volume:
    return Volume.at(_RUNS, "runs", persistentVolumeClaim={"claimName": f"{run.name}-folder"})
