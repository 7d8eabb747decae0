"""Adds a set of small runs for later releases to open: `python -m tests.formats.write NAME`.

Run it when a format number rises. Sets that exist are never written again.
"""

import json
import shutil
import sys
from pathlib import Path

import repertory
from tests.end_to_end.commands import repertory as command

SMALL = {"network.hidden": [8], "evaluation.episodes": 1, "keep_checkpoints": 1, "steps": 256}
BLOCKS = {"collect.streams": 2, "collect.block_length": 16}
BUFFER = {**BLOCKS, "replay.rows": 2000, "algo.warmup_steps": 128, "algo.batch_size": 16}
RUNS = {
    "queue": ("CartPole-v1", "ppo", {**BLOCKS, "network.lstm": 4, "algo.minibatch_size": 32}),
    "buffer": ("Pendulum-v1", "td3", BUFFER | {"replay.prioritized": True}),
    "game": ("mpe/simple_speaker_listener-v4", "maddpg", BUFFER),
    "population": ("CartPole-v1", "ga", {"algo.population": 12, "keep_generations": True}),
}


def write(folder):
    folder.mkdir()
    returns = {}
    for name, (env, algo, keys) in RUNS.items():
        out = folder / name
        repertory.train(env=env, algo=algo, overrides=SMALL | keys, out=out, actors=1)
        shutil.rmtree(out / "logs")
        for leftover in [*out.glob(".*"), *out.glob("address")]:
            leftover.unlink()
        scored = command("evaluate", out, "--json", "--episodes", 2)
        returns[name] = json.loads(scored.stdout)["returns"]
    (folder / "returns.json").write_text(json.dumps(returns, indent=2) + "\n")
    command("export", folder / "population", "--weights-json", folder / "weights.json")


if __name__ == "__main__":
    write(Path(__file__).parent / sys.argv[1])
