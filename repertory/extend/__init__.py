"""All that an algorithm of one's own is built from. docs/extending.md describes it."""

from repertory.experience.rows import Field, Window
from repertory.extend.batch import Batch, Inputs
from repertory.extend.interface import (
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
