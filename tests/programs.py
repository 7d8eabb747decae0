"""Programs that the tests need. Without one a test is skipped, but in CI it fails."""

import os
import shutil
import subprocess

import pytest


def program(name):
    if not (path := shutil.which(name)):
        assert not os.environ.get("CI"), f"{name} is not installed"
        pytest.skip(f"{name} is not installed. See the README.")
    return path


def output(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
