"""`make gpu` runs these: what test_imitated.py checks on an imitation, on a real GPU."""

import warnings

import pytest
import torch

from repertory.agent.modes import Evolution
from repertory.extend.gradient_trainer import GradientTrainer
from repertory.runs.checkpoint import Checkpoint
from tests.builders import CPU
from tests.cuda.whole_path import CASES, WAIT_OFTEN, Learning, collected, plan_of

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

CUDA = torch.device("cuda")


def trained(plan, experience, updates=3):
    learning = Learning(plan, CUDA, experience)
    for _ in range(updates):
        learning.update()
    return learning


def waits_in(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            work()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    waits = [each for each in caught if "called a synchronizing" in str(each.message)]
    return [f"{each.filename}:{each.lineno}" for each in waits]


def test_waits_are_noticed():
    assert waits_in(torch.ones((), device=CUDA).item)


@pytest.mark.parametrize("case", CASES)
def test_graphs_learn_what_eager_updates_do_and_the_cpu_resumes(case, tmp_path, monkeypatch):
    plan = plan_of(case, tmp_path, precision="float32")
    experience = collected(plan)
    monkeypatch.setenv("REPERTORY_CUDA_GRAPHS", "0")
    eager = trained(plan, experience, updates=4)
    monkeypatch.setenv("REPERTORY_CUDA_GRAPHS", "1")
    graphed = trained(plan, experience)
    waits = waits_in(graphed.update)

    saved = graphed.training.checkpoint()
    expected = eager.training.checkpoint().tensors
    torch.testing.assert_close(saved.tensors, expected, rtol=0.01, atol=1e-3)
    assert graphed.metrics == pytest.approx(eager.metrics, rel=0.01, abs=0.02)
    saved.save(tmp_path / "saved")
    on_cpu = graphed.resumed(Checkpoint.load(tmp_path / "saved"), CPU)
    assert on_cpu.training.weights == graphed.training.weights
    if not isinstance(plan.mode, Evolution):
        trainers = [x for x in graphed.training.trainer.modules() if isinstance(x, GradientTrainer)]
        assert all(trainer._accelerated_fit.recorder._graphs for trainer in trainers)
    if case not in WAIT_OFTEN:
        assert len(waits) <= 2, waits  # One is for the batch, in a run by another thread.
