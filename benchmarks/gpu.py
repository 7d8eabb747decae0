"""Gradient steps a second with CUDA graphs, against the same code run eagerly.

Under torchrun, each process is one learner of a group.
"""

import statistics
import sys
import time
from contextlib import redirect_stdout

import torch

from benchmarks.synthetic import ATARI, CHEETAH, Subject
from benchmarks.tables import header, row
from repertory.accelerate.trees import mapped
from repertory.algorithms import sac
from repertory_learner.group import LearnerGroup

UPDATES, REPEATS, WARM_UP = 30, 3, 4
CASES = {
    "TD3": ("td3", CHEETAH, {"network": {"hidden": [256, 256]}}),
    "SAC": ("sac", CHEETAH, {"algo": sac.CLASSIC, "network": {"hidden": [256, 256]}}),
    "Atari PPO": (
        "ppo",
        ATARI,
        {
            "algo": {"passes": 4},
            "network": {"cnn_size": 512, "hidden": []},
            "collect": {"streams": 8, "block_length": 128},
        },
    ),
}


def steps_per_second(subject, batch):
    """With the batch's transfer, and a wait after each update such as publishing makes."""
    for _ in range(WARM_UP):
        subject.update(batch)
    rates = []
    for _ in range(REPEATS):
        before, started = subject.gradient_steps, time.perf_counter()
        for _ in range(UPDATES):
            subject.update(batch).metrics["value_loss"].item()
        rates.append((subject.gradient_steps - before) / (time.perf_counter() - started))
    return statistics.median(rates)


def run():
    if not torch.cuda.is_available():
        print("Not run: torch finds no CUDA device.")
        return
    group = LearnerGroup.from_environment()
    group.join(device := torch.device("cuda", group.local_rank))
    with redirect_stdout(None if group.rank else sys.stdout):
        print(f"{group.size} × {torch.cuda.get_device_name()}, torch {torch.__version__}\n")
        compare(device)
    group.leave()


def compare(device):
    header("Update", "With graphs", "Eager", "Ratio")
    for title, (name, spaces, keys) in CASES.items():
        graphed, eager = (Subject(name, spaces, device, **keys) for _ in range(2))
        eager.trainer._accelerated_fit.recorder = None
        batch = mapped(eager.batch(), torch.Tensor.pin_memory)
        fast, slow = steps_per_second(graphed, batch), steps_per_second(eager, batch)
        row(title, f"{fast:,.0f}", f"{slow:,.0f}", f"{fast / slow:.1f}×")


if __name__ == "__main__":
    run()
