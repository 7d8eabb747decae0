"""Who may call a run's pods. Their own calls are free, since an environment may need any."""

from collections.abc import Iterator

from repertory.deploy.k8s.objects import Object, resource
from repertory.deploy.k8s.run import ClusterRun


def network(run: ClusterRun) -> Iterator[Object]:
    roles = ["actor", "learner", "scaler"] if run.resources.max_actors else ["actor", "learner"]
    clients = [{"podSelector": {"matchLabels": run.labels(role)}} for role in roles]
    to_replay = [{"from": clients, "ports": [{"port": "grpc"}]}]
    policies: list[tuple[str, str | None, list[Object]]]
    policies = [("closed", None, []), ("replay", "replay", to_replay)]
    if run.is_outside:  # From anywhere: the token guards it.
        policies.append(("acting", "actor", [{"ports": [{"port": "acting"}]}]))
    for name, role, rules in policies:
        selector = {"matchLabels": run.labels(role)}
        spec = {"podSelector": selector, "policyTypes": ["Ingress"], "ingress": rules}
        yield resource("NetworkPolicy", f"{run.name}-{name}", run.labels(), spec=spec)
