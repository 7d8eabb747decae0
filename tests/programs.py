"""Programs that the tests need. Without one a test is skipped, but in CI it fails."""

import os
import subprocess
from shutil import which

import pytest


def require(is_installed, name):
    if not is_installed:
        assert not os.environ.get("CI"), f"{name} is not installed"
        pytest.skip(f"{name} is not installed. `.ci/run` installs it.")


def program(name):
    path = which(name)
    require(path, name)
    return path


def output(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
