"""A learner says in steps what its run has lost, once."""

import json

from repertory.v1.replay_pb2 import OpenRunResponse
from repertory_learner.reporting.lost_steps import lost_experience, lost_training
from repertory_learner.training import Training
from tests.builders import CPU, plan_for
from tests.cli.folders import line


def test_steps_that_the_buffer_lacks_are_counted_at_each_loss():
    training = Training(plan_for("Match", algo__name="td3", network__hidden=[8]), CPU)

    def said(counted, stored):
        """Each is (blocks, steps)."""
        training.counters.next_report, training.counters.env_steps = counted
        answer = OpenRunResponse(next_report=stored[0], acknowledged_steps=stored[1])
        return " ".join(lost_experience(training, {0: answer}))

    assert said((10, 1000), (10, 1000)) == ""
    assert "the last 300 of the run's 1,000 steps" in said((10, 1000), (7, 700))
    assert said((12, 1500), (12, 1200)) == ""
    assert said((12, 1500), (14, 1400)) == ""  # A crash: the buffer is ahead of the checkpoint.
    assert "the last 50 of the run's 1,700 steps" in said((16, 1700), (15, 1550))


def test_training_since_the_checkpoint_is_counted_from_a_log_that_was_cut_off(tmp_path):
    metrics = tmp_path / "metrics.jsonl"
    assert not list(lost_training(0, metrics))
    metrics.write_text(json.dumps(line("training", 2500)) + '\n{"kind": "tra')
    assert "The training of 1,500 steps is lost" in next(lost_training(1000, metrics))
    assert not list(lost_training(2500, metrics))
