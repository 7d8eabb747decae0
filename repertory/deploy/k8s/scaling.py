"""The pod that resizes the actors' Jobs, and its right to do just that."""

from collections.abc import Iterator

from repertory.deploy.k8s.actors import job_name
from repertory.deploy.k8s.objects import MIB, Object, resource
from repertory.deploy.k8s.pods import SCRATCH, container, pod, resources
from repertory.deploy.k8s.run import ClusterRun
from repertory.deploy.k8s.services import client_variables, failure_policy, tls_volumes
from repertory.errors import InputError


def scaling(run: ClusterRun) -> Iterator[Object]:
    if not run.resources.max_actors:
        return
    name, labels, shards = f"{run.name}-scaler", run.labels("scaler"), range(run.shards)
    jobs = [job_name(run, shard) for shard in shards]
    rule = {
        "apiGroups": ["batch"],
        "resources": ["jobs"],
        "resourceNames": jobs,
        "verbs": ["patch"],
    }
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name}
    account = {"kind": "ServiceAccount", "name": name}
    yield resource("ServiceAccount", name, labels)
    yield resource("Role", name, labels, rules=[rule])
    yield resource("RoleBinding", name, labels, roleRef=role, subjects=[account])

    ranges = [f"{jobs[s]}:{run.actors_of(s)}:{run.most_actors_of(s)}" for s in shards]
    volumes = [SCRATCH, *tls_volumes(run, "ca.crt")]
    main = container(
        "scaler",
        run.resources.image,
        volumes,
        command=["python", "-m", "repertory.deploy.k8s.scaler", *ranges],
        env=client_variables(run, "actor-token", shards),
        resources=resources(0.05, 1, 256 * MIB),
    )
    fields = {"serviceAccountName": name, "automountServiceAccountToken": True}
    spec = {
        "podFailurePolicy": failure_policy(InputError.exit_status),
        "template": pod(labels, main, volumes, is_movable=True, restartPolicy="Never", **fields),
    }
    yield resource("Job", name, labels, spec=spec)
