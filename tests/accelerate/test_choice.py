"""Which ways to be fast a run takes."""

import pytest
import torch

from repertory.accelerate import products
from repertory.accelerate.choice import choose
from repertory.config.schema import Config
from repertory.extend import Settings

OWN_NETWORK = {"network": {"module": "mine.py:Network"}}
OWN_ALGORITHM = {"algo": {"name": "mine.py:ALGORITHM"}}


@pytest.fixture(autouse=True)
def default_environment(monkeypatch):
    monkeypatch.delenv("REPERTORY_COMPILE", raising=False)
    monkeypatch.delenv("REPERTORY_CUDA_GRAPHS", raising=False)


def chosen(device="cpu", learners=1, **keys):
    config = Config(env="Any-v0", **{"compile": "auto", "precision": "float32", **keys})
    return choose(config, Settings(name="any"), torch.device(device), learners)


@pytest.mark.parametrize(
    ("keys", "updates", "traced_inference"),
    [
        ({}, "compiled in the background", True),
        ({"compile": True}, "compiled at once", True),
        ({"compile": False}, "eager", False),
        ({"lockstep": True}, "eager", False),
        ({"lockstep": True, "compile": True}, "compiled at once", False),
        ({"learners": 2, "compile": True}, "eager", True),
        ({"network": {"cnn": [{"channels": 4}]}}, "compiled in the background", True),
        (OWN_NETWORK, "eager", False),
        (OWN_ALGORITHM, "eager", False),
        (OWN_ALGORITHM | {"compile": True}, "compiled at once", True),
        ({"device": "cuda", "learners": 2, "compile": False}, "cuda graph", False),
        (OWN_NETWORK | {"device": "cuda"}, "eager", False),
        (OWN_NETWORK | {"device": "cuda", "compile": True}, "cuda graph", False),
    ],
)
def test_updates_and_inference_follow_the_config(keys, updates, traced_inference):
    found = chosen(**keys)
    assert (found.updates, found.traced_inference) == (updates, traced_inference)


def test_switches_turn_off_what_is_automatic(monkeypatch):
    monkeypatch.setenv("REPERTORY_COMPILE", "0")
    monkeypatch.setenv("REPERTORY_CUDA_GRAPHS", "0")
    assert chosen().updates == chosen("cuda").updates == "eager"
    assert not chosen(network={"cnn": [{"channels": 4}]}).traced_inference
    assert chosen(compile=True).updates == "compiled at once"


@pytest.mark.parametrize("has_bfloat16", [False, True])
def test_automatic_precision_follows_the_hardware(has_bfloat16, monkeypatch):
    monkeypatch.setattr(products, "has_bfloat16", lambda device: has_bfloat16)
    found = [chosen(precision=name).bfloat16 for name in ("float32", "auto", "bfloat16")]
    assert found == [False, has_bfloat16, True]
