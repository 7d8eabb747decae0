"""`make gpu` runs this, if there are two CUDA devices. The file is also what each learner runs."""

import subprocess
import sys

import pytest
import torch

from benchmarks.synthetic import CHEETAH, Subject
from repertory.networks.ranks import averaged
from repertory_learner.group import LearnerGroup


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_graphs_of_two_learners_learn_what_their_eager_updates_do():
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command = [*torchrun, "--nproc-per-node=2", "-m", "tests.cuda.test_learners"]
    assert subprocess.run(command, timeout=300).returncode == 0


def compare(group, device):
    few = {"updates_per_fetch": 3, "batch_size": 32}
    graphed, eager = (Subject("td3", CHEETAH, device, few) for _ in range(2))
    eager.trainer._accelerated_fit.recorder = None
    for number in range(8):
        torch.manual_seed(100 * group.rank + number)
        batch = eager.batch()
        for one in (graphed, eager):
            torch.manual_seed(number)
            one.update(batch)
    assert graphed.trainer._accelerated_fit.recorder._graphs
    ours, theirs = (one.trainer.critic_optimizer.flat for one in (graphed, eager))
    torch.testing.assert_close(ours, theirs, rtol=0.01, atol=1e-3)
    torch.testing.assert_close(ours, averaged(ours))


if __name__ == "__main__":
    group = LearnerGroup.from_environment()
    group.join(device := torch.device("cuda", group.local_rank))
    compare(group, device)
    group.leave()
