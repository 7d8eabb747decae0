import time

import pytest
import torch

from repertory_learner.hardware.threads import ThreadTuner


@pytest.mark.parametrize(
    ("seconds", "waited", "choice"),
    [
        ({1: 1.0, 2: 0.6, 4: 0.4, 6: 0.3}, 0, 6),
        ({1: 1.0, 2: 0.6, 4: 0.9}, 0, 2),
        ({1: 1.0, 2: 0.95}, 0, 1),
        ({1: 1.0}, 0.5, 1),
    ],
)
def test_threads_are_added_while_they_clearly_help_and_data_is_at_hand(
    monkeypatch, seconds, waited, choice
):
    used = []
    monkeypatch.setattr(torch, "set_num_threads", used.append)
    tuner = ThreadTuner(most=6)
    for _ in range(10):
        tuner.record(seconds[used[-1]], waited)
    assert used[-1] == choice


def test_a_disturbed_first_trial_is_repeated_within_seconds(monkeypatch):
    used, now = [], [100.0]
    monkeypatch.setattr(torch, "set_num_threads", used.append)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    tuner = ThreadTuner(most=2)
    tuner.record(0.5, 0)
    tuner.record(3.0, 0)
    assert used[-1] == 1
    for _ in range(10):
        now[0] += (seconds := {1: 0.5, 2: 0.3}[used[-1]])
        tuner.record(seconds, 0)
    assert used[-1] == 2


def test_long_updates_are_seldom_tried_on_one_thread(monkeypatch):
    used, now, counts = [], [100.0], []
    monkeypatch.setattr(torch, "set_num_threads", used.append)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    tuner = ThreadTuner(most=2)
    for _ in range(25):
        counts.append(used[-1])
        now[0] += (seconds := {1: 3.0, 2: 2.0}[used[-1]])
        tuner.record(seconds, 0)
    assert counts == [1] + [2] * 24


def test_a_choice_is_given_up_when_updates_become_far_quicker(monkeypatch):
    used = []
    monkeypatch.setattr(torch, "set_num_threads", used.append)
    monkeypatch.setattr(time, "monotonic", lambda: 100.0)
    tuner = ThreadTuner(most=2)
    tuner.record(3.0, 0)  # It is traced.
    tuner.record(1.0, 0)
    assert used[-1] == 2
    for _ in range(10):
        tuner.record(0.03, 0.2)
    assert used[-1] == 1
