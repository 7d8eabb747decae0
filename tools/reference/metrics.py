"""The page of Prometheus metrics, and of the series that the rules record from them."""

from collections.abc import Iterator

import yaml
from prometheus_client import REGISTRY

# Importing a service registers all its metrics, wherever they are defined.
import repertory_replay.__main__  # noqa: F401
from tools.reference.page import Page, code, one_line
from tools.reference.source import ROOT

_INTRODUCTION = """\
Each service serves `/metrics` at the address of its `--metrics` flag, which `repertory status`
shows. `repertory train` also serves those of all its processes at one address, with the labels
`run`, `service` and `instance` added. Counters start at 0 in each process."""
_RULES = "k8s/monitoring/rules.yml"
_SERVICES = {"actor": "Actor", "replay": "Replay service", "learner": "Learner"}


def page() -> Page:
    page = Page("Prometheus metrics", _INTRODUCTION)
    for service, title in _SERVICES.items():
        page.add(f"## {title}")
        page.add_table(("Metric", "Type", "Meaning"), _metrics(page, f"repertory_{service}_"))
    page.add("## Recorded series", f"Prometheus computes these from [its rules](../../{_RULES}).")
    page.add_table(("Series", "Expression"), _recorded())
    return page


def _metrics(page: Page, prefix: str) -> Iterator[tuple[str, ...]]:
    # prometheus_client shows a metric's labels only once it has a sample, or by private names.
    for _, collector in sorted(_collectors(prefix).items()):
        (family,) = collector.describe()
        name = f"{family.name}_total" if family.type == "counter" else family.name
        labels = ", ".join(collector._labelnames)
        series = f"{name}{{{labels}}}" if labels else name
        yield code(series), family.type, page.described(name, family.documentation)


def _collectors(prefix: str) -> dict:
    named = REGISTRY._names_to_collectors.items()
    return {collector._name: collector for name, collector in named if name.startswith(prefix)}


def _recorded() -> Iterator[tuple[str, str]]:
    for group in yaml.safe_load((ROOT / _RULES).read_text(encoding="utf-8"))["groups"]:
        for rule in group["rules"]:
            if "record" in rule:
                yield code(rule["record"]), code(one_line(rule["expr"]))
