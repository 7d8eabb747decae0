"""The benchmarks take hours, so only their imports are kept from going stale."""

import importlib
import pkgutil

import pytest

import benchmarks


@pytest.mark.slow
def test_every_benchmark_can_be_imported():
    names = {module.name for module in pkgutil.walk_packages(benchmarks.__path__, "benchmarks.")}
    names.remove("benchmarks.__main__")
    names.remove("benchmarks.devices.pick")  # It extends gym-hil, which needs an older MuJoCo.
    assert len(names) > 20
    for name in sorted(names):
        importlib.import_module(name)
