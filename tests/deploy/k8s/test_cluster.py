"""What a real API server and its controllers make of the manifests."""

import json
import re

import pytest
import yaml

from tests.deploy.k8s.cluster import Namespace, control_plane
from tests.deploy.k8s.tools import ROOT, containers, kustomized, of_kind, parsed, printed
from tests.waiting import until

EVICTED = [{"type": "DisruptionTarget", "status": "True"}]


@pytest.fixture(scope="module")
def kubeconfig(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("cluster")) as path:
        yield path


@pytest.fixture
def namespace(kubeconfig):
    return Namespace(kubeconfig)


def waiting(namespace, count, component=None):
    """Waits until there are that many pods that have not ended, and returns them."""
    selector = ["-l", f"app.kubernetes.io/component={component}"] if component else []

    def found():
        pods = [p for p in namespace.get("pods", *selector) if p["status"]["phase"] == "Pending"]
        return len(pods) == count and pods

    return until(found)


def end(namespace, pod, status, conditions=()):
    """Reports a pod's end, as its node would."""
    (container,) = pod["spec"]["containers"]
    state = {"terminated": {"exitCode": status, "finishedAt": "2020-01-01T00:00:00Z"}}
    report = {
        "phase": "Failed" if status else "Succeeded",
        "conditions": conditions,
        "containerStatuses": [{"name": container["name"], "state": state}],
    }
    patch = ["--subresource=status", "--type=merge", "-p", json.dumps({"status": report})]
    namespace.kubectl("patch", "pod", pod["metadata"]["name"], *patch)


def job_status(namespace, name):
    return of_kind(namespace.get("jobs"), "Job")[name]["status"]


def has_ended(namespace, name, how):
    return how in [each["type"] for each in job_status(namespace, name).get("conditions", [])]


def test_server_accepts_the_manifests_and_its_controllers_make_every_pod(namespace, manifests):
    namespace.apply(manifests)
    owners = of_kind(parsed(manifests), "Deployment", "Job", "StatefulSet").values()
    specs = [owner["spec"] for owner in owners]
    waiting(namespace, sum(spec.get("replicas", spec.get("parallelism", 1)) for spec in specs))


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [("Escalation: false", "Escalation: true", "PodSecurity"), ("subPath", "sub", "not declared")],
)
def test_server_would_notice_a_fault(namespace, right, wrong, complaint):
    with pytest.raises(AssertionError, match=complaint):
        namespace.apply(printed().replace(right, wrong))


def test_actors_can_be_added_are_replaced_when_preempted_and_stop_with_the_run(namespace):
    namespace.apply(printed(actors=2))
    waiting(namespace, 2, "actor")
    namespace.kubectl(
        "patch", "job/run-actors-0", "-p", '{"spec":{"parallelism":3,"completions":3}}'
    )
    first, second, _ = waiting(namespace, 3, "actor")

    end(namespace, first, 137, EVICTED)
    end(namespace, second, 130)
    actors = waiting(namespace, 3, "actor")
    assert not job_status(namespace, "run-actors-0").get("failed")

    for actor in actors:
        end(namespace, actor, 0)
    until(lambda: has_ended(namespace, "run-actors-0", "Complete"))


def test_killed_learner_is_replaced_but_a_failed_run_and_a_refused_actor_are_not(namespace):
    namespace.apply(printed(actors=1))
    end(namespace, *waiting(namespace, 1, "learner"), 137)
    end(namespace, *waiting(namespace, 1, "learner"), 1)
    end(namespace, *waiting(namespace, 1, "actor"), 2)
    until(lambda: has_ended(namespace, "run-learner", "Failed"))
    until(lambda: has_ended(namespace, "run-actors-0", "Failed"))


def test_prometheus_may_list_the_pods_and_read_no_secret(namespace):
    namespace.apply(kustomized("overlays/monitoring"))
    account = f"--as=system:serviceaccount:{namespace.name}:prometheus"
    assert until(lambda: namespace.get("pods", account), ignoring=AssertionError)
    with pytest.raises(AssertionError, match="Forbidden"):
        namespace.get("secrets", account)


def test_prometheus_keeps_one_target_for_each_pod_of_a_run(namespace):
    namespace.apply(printed(actors=4, shards=2))
    settings = yaml.safe_load((ROOT / "k8s/monitoring/prometheus.yml").read_text())
    (job,) = settings["scrape_configs"]

    def is_kept(pod, port):
        found = {"container_port_name": port["name"], "phase": "Running"}
        for kind in ("label", "annotation"):
            for key, value in pod["metadata"][f"{kind}s"].items():
                found[f"{kind}_{re.sub(r'[^a-zA-Z0-9]', '_', key)}"] = value
        for rule in job["relabel_configs"]:
            value = found.get(rule["source_labels"][0].removeprefix("__meta_kubernetes_pod_"), "")
            if rule.get("action") == (
                "drop" if re.fullmatch(rule.get("regex", ""), value) else "keep"
            ):
                return False
        return True

    for pod in waiting(namespace, 7):
        ports = [port for each in containers(pod) for port in each.get("ports", [])]
        kept = [port["containerPort"] for port in ports if is_kept(pod, port)]
        assert kept == [9100], pod["metadata"]["name"]
