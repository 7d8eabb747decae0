"""All that an algorithm of one's own is built from. docs/extending.md describes it."""

from repertory.algorithms.batch import Batch, Inputs
from repertory.algorithms.interface import (
    Algorithm,
    Buffer,
    Clock,
    Policy,
    Queue,
    Settings,
    Situation,
    Trainer,
    Update,
)
from repertory.networks.mlp import MLP
from repertory.networks.optimizer import Adam
from repertory.rows import Field, Window

__all__ = [
    "MLP",
    "Adam",
    "Algorithm",
    "Batch",
    "Buffer",
    "Clock",
    "Field",
    "Inputs",
    "Policy",
    "Queue",
    "Settings",
    "Situation",
    "Trainer",
    "Update",
    "Window",
]
