"""Runs the installed commands as a user would."""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

import psutil

from repertory.errors import RunError
from repertory.runs.folder import RunFolder
from repertory.transport.rpc import connect_shards, joint_status
from tests.builders import toy
from tests.waiting import until

BIN = Path(sys.executable).parent

SMALL = {"network.hidden": [16], "collect.streams": 4, "collect.block_length": 32}
PPO = {"algo.name": "ppo", "algo.learning_rate": 0.01, "algo.gamma": 0.5, **SMALL}
TD3 = {**PPO, "algo.name": "td3", "algo.batch_size": 32, "algo.warmup_steps": 200}
TD3["algo.updates_per_step"] = 1  # Whatever the default is, and however idle the learner.
FEW_UPDATES = {"algo.updates_per_step": 0.1, "algo.updates_per_fetch": 4}
"""For a run with a buffer that need not learn."""


def flags(name, keys):
    sets = [word for key, value in keys.items() for word in ("--set", f"{key}={json.dumps(value)}")]
    return ["--env", toy(name), *sets]


def repertory(*arguments, status=0, **options):
    command = [BIN / "repertory", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return response.read()


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def status_when(target, condition, auth=None):
    """Waits for a status of a run's folder, or of an address, that meets the condition."""

    def attempt():
        # The address is read each time, since a resumed run replaces that of its last start.
        address = target
        if isinstance(target, Path):
            folder = RunFolder(target)
            if not (address := folder.exists() and folder.live_address):
                return None
        shards = connect_shards(address, auth)
        try:
            return condition(status := joint_status(shards)) and status
        finally:
            for shard in shards:
                shard.close()

    return until(attempt, ignoring=RunError)


class Background:
    def __init__(self, output, program, *arguments, **variables):
        self._output = output
        with output.open("w") as file:
            command = [BIN / program, *map(str, arguments)]
            self.process = psutil.Popen(
                command, stdout=file, stderr=file, env=os.environ | variables
            )

    @property
    def output(self):
        return self._output.read_text()

    def child(self, word):
        return next(c for c in self.process.children() if word in " ".join(c.cmdline()))

    def finish(self, status=0):
        assert self.process.wait(600) == status, self.output
        return self.output
