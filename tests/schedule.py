"""A pytest plugin: which tests are slow, in what order all run, and on how many workers."""

from unittest import mock

import pytest

from repertory.deploy.local.processes import ProcessGroup
from repertory.system.machine import usable_cores
from tests import programs

# Starts of test ids, under tests/. They run in this order, and before all others, so that no worker
# is left with a long test at the end.
SLOW = (
    "clusters/",
    "docs/test_tutorial.py",
    "docs/test_control.py",
    "control/",
    "deploy/k8s/test_cluster.py",
    "monitoring/test_real_runs.py",
    "deploy/k8s/test_containers.py",
    "end_to_end/",
    "compatibility/test_released.py::test_program",
    "formats/",
    "export/",
    "multi_agent/test_learning.py",
    "algorithms/test_learning.py::test_time_limit",
    "algorithms/test_learning.py::test_learns",
    "algorithms/test_learning.py::test_lstm",
    "algorithms/test_learning.py::test_cnn",
    "algorithms/test_learning.py::test_masks",
    "cuda/test_imitated.py::test_gpu_learns",
    "algorithms/test_evolution.py::test_every_kind_of_action",
    "algorithms/test_sac.py::test_temperature",
    "accelerate/test_cuda_graphs.py",
    "monitoring/test_rules.py",
)
SLOW_FIXTURES = {"redis_server", "manifests", "generated"}


def _place(item):
    name = item.nodeid.removeprefix("tests/")
    return next((place for place, start in enumerate(SLOW) if name.startswith(start)), len(SLOW))


def _is_slow(item):
    return item.get_closest_marker("slow") is not None


def _shares_a_fixture(item):
    return any(each[-1].scope == "module" for each in item._fixtureinfo.name2fixturedefs.values())


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if _place(item) < len(SLOW) or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        if "onnx_exporter" in item.fixturenames:  # Only one worker then has to load it.
            item.add_marker(pytest.mark.xdist_group("onnx"))
        elif _shares_a_fixture(item):  # On one worker, so that its servers or runs are made once.
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    yield
    items.sort(key=lambda item: (_place(item), not _is_slow(item)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Keeps `make test-fast` free of servers, also on a machine that has them all."""
    if _is_slow(item):
        return (yield)
    refusal = AssertionError("This test starts a server or another program. Mark it as slow.")
    with (
        mock.patch.object(ProcessGroup, "spawn", side_effect=refusal),
        mock.patch.object(programs, "which", side_effect=refusal),
    ):
        return (yield)


def pytest_xdist_auto_num_workers(config):
    """Slow tests often wait, and one more worker fills those gaps."""
    return usable_cores() + (config.option.markexpr != "not slow")
