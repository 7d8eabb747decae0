"""Stores what the checked-out release makes: `python -m tests.compatibility.write FOLDER`.

It uses only the public API, so it runs on any release. Folders that exist are never written again.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import repertory

GAME = "mpe/simple_speaker_listener-v4"
SMALL = {"network.hidden": [4], "evaluation.episodes": 0, "keep_checkpoints": 0, "steps": 128}
BLOCKS = {"collect.streams": 2, "collect.block_length": 16}
BUFFER = {"replay.rows": 2000, "algo.warmup_steps": 64, "algo.batch_size": 16, **BLOCKS}
RUNS = {
    "ppo": ("Pendulum-v1", BLOCKS),
    "a2c": ("CartPole-v1", BLOCKS),
    "impala": ("CartPole-v1", BLOCKS),
    "dqn": ("CartPole-v1", BUFFER | {"network.lstm": 2}),
    "ddpg": ("Pendulum-v1", BUFFER | {"algo.critics": 2}),
    "td3": ("Pendulum-v1", BUFFER),
    "sac": ("Pendulum-v1", BUFFER),
    "mappo": (GAME, BLOCKS),
    "maddpg": (GAME, BUFFER),
    "ga": ("CartPole-v1", {"algo.population": 12}),
    "es": ("CartPole-v1", {"algo.population": 12}),
}


def actions_of(checkpoint):
    policy = repertory.load(checkpoint)
    policy.observation_space.seed(0)
    actions = [policy.act(policy.observation_space.sample()) for _ in range(8)]
    return [float(x) for a in actions for x in (a.values() if isinstance(a, dict) else a.flat)]


def write(folder):
    folder.mkdir()
    actions = {}
    for algo, (env, keys) in RUNS.items():
        with tempfile.TemporaryDirectory() as scratch:
            run = repertory.train(env=env, algo=algo, overrides=SMALL | keys, out=scratch, actors=1)
            kept = folder / f"{algo}.safetensors"
            actions[algo] = actions_of(
                shutil.copy(run.path / "checkpoints/latest.safetensors", kept)
            )
            if algo == "sac":
                ignore = shutil.ignore_patterns(".*", "logs", "address")
                shutil.copytree(run.path, folder / "run", ignore=ignore)
    (folder / "actions.json").write_text(json.dumps(actions) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
