"""Adds a set of small runs for later releases to open: `python -m tests.formats.write NAME`.

Run it when a format number rises. Sets that exist are never written again.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import repertory
from tests.end_to_end.commands import repertory as command

SMALL = {"network.hidden": [8], "evaluation.episodes": 1, "keep_checkpoints": 0, "steps": 256}
BLOCKS = {"collect.streams": 2, "collect.block_length": 16}
BUFFER = {**BLOCKS, "replay.rows": 2000, "algo.warmup_steps": 128, "algo.batch_size": 16}
QUEUE = {**BLOCKS, "algo.minibatch_size": 32}
CNN = {"network.cnn": [{"channels": 2, "kernel": 4, "stride": 4}], "network.cnn_size": 8}
RUNS = {
    "sac": ("Pendulum-v1", "sac", BUFFER | {"network.critic_hidden": [8]}),
    "pixels": ("repertory.demos.catch:Catch", "dqn", BUFFER | CNN),
    "game": ("mpe/simple_spread-v4", "mappo", QUEUE),
    "frozen": ("Pendulum-v1", "td3", BUFFER | {"network.module": "encoder.py:Frozen"}),
}
SWEEP = ["--env", "Pendulum-v1", "--over", "algo.gamma=0.9,0.99", "--jobs", 1]
ENCODER = '''"""A network with a frozen layer, which a stored run names."""

from torch import nn


class Frozen(nn.Module):
    def __init__(self, observation_space):
        super().__init__()
        self.fixed = nn.Linear(observation_space.shape[0], 8).requires_grad_(False)
        self.learned = nn.Linear(8, 8)

    def forward(self, observation):
        return self.learned(self.fixed(observation).tanh())
'''


def write(folder):
    (folder / "encoder.py").write_text(ENCODER)
    for name, (env, algo, keys) in RUNS.items():
        if "network.module" in keys:
            keys = keys | {"network.module": f"{folder}/{keys['network.module']}"}
        repertory.train(env=env, algo=algo, overrides=SMALL | keys, out=folder / name, actors=1)
    sets = [f"--set={key}={json.dumps(value)}" for key, value in (SMALL | QUEUE).items()]
    command("sweep", *SWEEP, *sets, "--out", folder / "sweep")

    returns = {}
    for out in sorted(path.parent for path in folder.rglob("run.json")):
        scored = command("evaluate", out, "--json", "--episodes", 2)
        returns[str(out.relative_to(folder))] = json.loads(scored.stdout)["returns"]
        shutil.rmtree(out / "logs")
        for leftover in [*out.glob(".*"), *out.glob("address")]:
            leftover.unlink()
    (folder / "returns.json").write_text(json.dumps(returns, indent=2) + "\n")


if __name__ == "__main__":
    # Written elsewhere, so that the runs find their code only as moved ones do.
    with tempfile.TemporaryDirectory() as scratch:
        (written := Path(scratch, sys.argv[1])).mkdir()
        write(written)
        unwanted = shutil.ignore_patterns("__pycache__")
        shutil.copytree(written, Path(__file__).parent / sys.argv[1], ignore=unwanted)
