"""Who may call a run's pods. Their own calls are free, since an environment may need any."""

from collections.abc import Iterator

from repertory.k8s.objects import Object, resource
from repertory.k8s.run import ClusterRun


def network(run: ClusterRun) -> Iterator[Object]:
    clients = [{"podSelector": {"matchLabels": run.labels(role)}} for role in ("actor", "learner")]
    to_replay = [{"from": clients, "ports": [{"port": "grpc"}]}]
    for name, role, rules in (("closed", None, []), ("replay", "replay", to_replay)):
        selector = {"matchLabels": run.labels(role)}
        spec = {"podSelector": selector, "policyTypes": ["Ingress"], "ingress": rules}
        yield resource("NetworkPolicy", f"{run.name}-{name}", run.labels(), spec=spec)
