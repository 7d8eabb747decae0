"""Prometheus and Grafana for all runs of a namespace. Their settings are in k8s/monitoring."""

from collections.abc import Iterator

from repertory.k8s.objects import (
    GIB,
    MIB,
    NAME,
    Object,
    admitting,
    claim,
    network_policy,
    resource,
    service,
)
from repertory.k8s.pods import (
    SCRATCH,
    Volume,
    container,
    http_get,
    pod,
    probes,
    resources,
    secret_variable,
)
from repertory.k8s.run import APPLICATION

PROMETHEUS_IMAGE = "prom/prometheus:v2.53.4"
GRAFANA_IMAGE = "grafana/grafana:11.6.0"

_PROMETHEUS = {NAME: "prometheus"}
_GRAFANA = {NAME: "grafana"}


def prometheus() -> Iterator[Object]:
    name, labels, port = "prometheus", _PROMETHEUS, 9090
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]}
    yield resource("ServiceAccount", name, labels)
    yield resource("Role", name, labels, rules=[rule])
    yield resource(
        "RoleBinding",
        name,
        labels,
        roleRef={"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
        subjects=[{"kind": "ServiceAccount", "name": name}],
    )
    volumes = [
        Volume.at("/etc/prometheus", "config", configMap={"name": "prometheus-config"}),
        Volume.at("/prometheus", "data", persistentVolumeClaim={"claimName": name}),
    ]
    main = container(
        name,
        PROMETHEUS_IMAGE,
        volumes,
        args=[
            "--config.file=/etc/prometheus/prometheus.yml",
            "--storage.tsdb.path=/prometheus",
            "--storage.tsdb.retention.size=15GB",
        ],
        ports=[{"name": "web", "containerPort": port}],
        resources=resources(0.25, 2, 2 * GIB),
        **probes(http_get("web", "/-/healthy"), http_get("web", "/-/ready"), 60),
    )
    account = {"serviceAccountName": name, "automountServiceAccountToken": True}
    yield claim(name, labels, 20 * GIB)
    yield _deployment(name, labels, pod(labels, main, volumes, is_movable=True, **account))
    yield service(name, labels, labels, "web", port)
    yield network_policy(name, labels, labels, admitting("web", _GRAFANA))
    yield network_policy("prometheus-scrapes", labels, APPLICATION, admitting("metrics", labels))


def grafana() -> Iterator[Object]:
    name, labels, port = "grafana", _GRAFANA, 3000
    provided = {
        "datasources": "/etc/grafana/provisioning/datasources",
        "providers": "/etc/grafana/provisioning/dashboards",
        "dashboards": "/var/lib/grafana/dashboards",
    }
    volumes = [SCRATCH, Volume.at("/var/lib/grafana", "data", emptyDir={})] + [
        Volume.at(path, key, configMap={"name": f"grafana-{key}"}) for key, path in provided.items()
    ]
    main = container(
        name,
        GRAFANA_IMAGE,
        volumes,
        env=[secret_variable("GF_SECURITY_ADMIN_PASSWORD", "grafana", "admin-password")],
        ports=[{"name": "web", "containerPort": port}],
        resources=resources(0.1, 1, 512 * MIB),
        **probes(http_get("web", "/api/health"), http_get("web", "/api/health"), 60),
    )
    yield _deployment(name, labels, pod(labels, main, volumes, is_movable=True))
    yield service(name, labels, labels, "web", port)
    yield network_policy(name, labels, labels)


def _deployment(name: str, labels: dict[str, str], template: Object) -> Object:
    spec = {
        "strategy": {"type": "Recreate"},  # Two pods cannot share a database.
        "selector": {"matchLabels": labels},
        "template": template,
    }
    return resource("Deployment", name, labels, spec=spec)
