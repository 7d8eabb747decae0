import shutil

import pytest

from repertory.deploy.k8s.run import MAX_NAME_LENGTH
from tests.deploy.k8s.tools import kustomized, printed
from tests.end_to_end.commands import repertory

PROJECT = {
    "configs/signs.yaml": """
env:
  id: ../envs/signs.py:Signs
  wrappers: [local.wrappers:Named]
algo: {name: dqn, learning_rate: 0.01, gamma: 0.5, batch_size: 32, warmup_steps: 200}
network: {hidden: [16]}
collect: {streams: 4, slots: 4, block_length: 16}
replay: {shards: 2, rows: 20000}
evaluation: {every: 500, confirm_episodes: 10}
steps: 100000
target_return: 4.9
""",
    "configs/local/__init__.py": "",
    "configs/local/wrappers.py": "from .base import Named\n",
    "configs/local/base.py": "from gymnasium import Wrapper as Named\n",
    "envs/rules.py": """
from pathlib import Path

LENGTH = Path(__file__).with_name("length.bin").read_bytes()[1]  # Naïvely.
""",
    "envs/signs.py": """
import gymnasium as gym
import numpy as np
from rules import LENGTH

print("This must not end up in the manifests.")


class Signs(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show(), {}

    def step(self, action):
        reward, self.time = float(action == self.sign), self.time + 1
        return self.show(), reward, self.time == LENGTH, False, {}

    def show(self):
        self.sign = self.np_random.integers(2)
        return np.float32([2 * self.sign - 1])
""",
}


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """A run of a user's own files, which are then gone, with two shards and learners, and TLS."""
    project = tmp_path_factory.mktemp("project")
    for name, text in PROJECT.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    (project / "envs/length.bin").write_bytes(b"\xff\x05")
    flags = ["--learners=2", "--learner-cpus=1", "--tls-secret=repertory-tls", "--actors=3"]
    files = ["configs/signs.yaml", "--file=envs/length.bin"]
    result = repertory("k8s", *files, "--image=repertory:cpu", *flags, cwd=project)
    shutil.rmtree(project)
    return result.stdout


@pytest.fixture(
    scope="session",
    params=[
        "base",
        "overlays/cpu",
        "overlays/gpu",
        "overlays/monitoring",
        "own files",
        "queue",
        "outside Redis",
        "elastic in a bucket",
        "outside simulators",
    ],
)
def manifests(request):
    if request.param == "own files":
        return request.getfixturevalue("generated")
    if request.param == "queue":
        return printed(is_persistent=False, shards=2, learners=2, gpu=True, name="n")
    if request.param == "outside Redis":
        return printed(redis="rediss://store:6380", redis_ca="redis-ca", name="x" * MAX_NAME_LENGTH)
    if request.param == "elastic in a bucket":
        return printed(shards=2, max_actors=4, spot=True, out="s3://bucket/run", store_secret="s3")
    if request.param == "outside simulators":
        return printed(env={"spaces": {}}, actors=2, tls_secret="repertory-tls")
    return kustomized(request.param)
