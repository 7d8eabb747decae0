"""Who may call a run's pods. Their own calls are free, since an environment may need any."""

from collections.abc import Iterator

from repertory.k8s.objects import Object, admitting, network_policy
from repertory.k8s.run import ClusterRun


def network(run: ClusterRun) -> Iterator[Object]:
    clients = admitting("grpc", run.labels("actor"), run.labels("learner"))
    yield network_policy(f"{run.name}-closed", run.labels(), run.labels())
    yield network_policy(f"{run.name}-replay", run.labels(), run.labels("replay"), clients)
