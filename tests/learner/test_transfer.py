from contextlib import contextmanager
from types import SimpleNamespace

import torch

from repertory_learner.hardware import transfer


def test_reading_thread_chooses_its_own_gpu_before_it_touches_a_stream(monkeypatch):
    """Entering a stream asks for the current device's, which makes a context on that device."""
    current, touched = [0], []

    @contextmanager
    def stream(_):
        touched.append(current[-1])
        yield

    monkeypatch.setattr(torch.cuda, "set_device", current.append)
    monkeypatch.setattr(torch.cuda, "stream", stream)
    monkeypatch.setattr(transfer, "_copying_stream", lambda _: SimpleNamespace(synchronize=list))
    transfer.overlapped(lambda: touched.append(current[-1]), torch.device("cuda:3"))
    assert touched == [3, 3]
