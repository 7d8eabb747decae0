"""What can be told of the monitoring files without a run."""

import json
import runpy

import pytest

from tests.monitoring.tools import MONITORING, ROOT, alert_names, dashboards, promtool, read


def test_committed_dashboards_are_what_the_generator_writes():
    generated = runpy.run_path(MONITORING / "dashboards.py")["files"]()
    committed = {path.name: path.read_text() for path in MONITORING.glob("grafana/dashboards/*")}
    assert committed == generated, "Run: python k8s/monitoring/dashboards.py"


def test_every_dashboard_is_shipped():
    maps = {
        each["name"]: each["files"] for each in read("kustomization.yaml")["configMapGenerator"]
    }
    shipped = {MONITORING / name for name in maps["grafana-dashboards"]}
    assert shipped == set(MONITORING.glob("grafana/dashboards/*"))


def test_panels_ask_the_provisioned_source_about_the_chosen_run_and_invent_nothing():
    [source] = read("grafana/datasources.yml")["datasources"]
    for panel in (panel for dashboard in dashboards() for panel in dashboard["panels"]):
        assert panel["datasource"]["uid"] == source["uid"]
        for target in panel["targets"]:
            assert 'run="$run"' in target["expr"]
            assert "vector(" not in target["expr"]


@pytest.mark.parametrize("name", ["prometheus", "prometheus-compose", "prometheus-local"])
@pytest.mark.slow
def test_config_is_valid_and_scrapes_as_often_as_grafana_assumes(name, tmp_path):
    config = read(f"{name}.yml")
    [source] = read("grafana/datasources.yml")["datasources"]
    assert config["global"]["scrape_interval"] == source["jsonData"]["timeInterval"]
    # Debian builds Prometheus without Kubernetes discovery, and its promtool refuses the key.
    config["scrape_configs"][0].pop("kubernetes_sd_configs", None)
    config["rule_files"] = [str(MONITORING / file) for file in config["rule_files"]]
    (tmp_path / "config.yml").write_text(json.dumps(config))
    promtool("check", "config", tmp_path / "config.yml")


def test_every_alert_has_a_remedy():
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert [name for name in alert_names() if f"| `{name}`" not in manual] == []
