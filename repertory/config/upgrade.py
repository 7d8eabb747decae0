"""Turns what an earlier release stored into today's form. No other code knows of older runs.

A key or a tensor that is new, and whose default would change an older run, gets an entry here.
"""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from repertory.config.draft import merged
from repertory.config.references import value_at
from repertory.config.secrets import without_secrets

if TYPE_CHECKING:
    from torch import nn

_BEFORE_THE_KEY: dict[str, Any] = {
    "env": {"pass_seed": False, "strict": False},
    "revision": 1,
    "defaults": "classic",
    "compile": False,
    "precision": "float32",
    "network": {"dynamics_weight": None},
    "normalize": {"observation_clip": 10.0},
    "collect": {"balanced": True, "workers": False},
}
"""How runs behaved before each of these keys existed."""

_ALGO_BEFORE_THE_KEY: dict[str, dict[str, Any]] = {
    "sac": {
        "entropy_backup": True,
        "policy_delay": 1,
        "weight_norm": False,
        "pessimism": 1.0,
        "imagined_share": 0.0,
    },
    "iql": {
        "scale_values": False,
        "return_share": 0.0,
        "rank_advantages": False,
        "min_weight": 0.0,
    },
}

_NEW_TENSORS = (
    "brake",
    "learning_rate_scale",
    "atoms.reach",
    "atoms.steps",
    "value_size",
    "dynamics.feature_variance",
)
"""How their names end. Each starts at a value that changes no output."""


def upgrade(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A run's resolved config with the keys that it lacks, and without secrets in plain text.

    It is not for a config that starts a new run, whose missing keys take today's defaults.
    """
    algo = _ALGO_BEFORE_THE_KEY.get(str(value_at(stored, "algo.name")))
    added = _BEFORE_THE_KEY | {"algo": algo} if algo else _BEFORE_THE_KEY
    # The first merge keeps the stored order of the keys.
    return dict(without_secrets(merged(merged(stored, added), stored)))


def upgrade_trainer(saved: Mapping[str, Any], trainer: "nn.Module") -> dict[str, Any]:
    """A checkpoint's `trainer` part, with the arrays and the names that this trainer has."""
    state = dict(saved)
    for name, tensor in trainer.state_dict().items():
        if name.endswith(_NEW_TENSORS) and name not in state:
            former_name = name.replace("learning_rate_scale", "brake")
            state[name] = state.pop(former_name, tensor.cpu().numpy().copy())
    return state


def upgrade_multiplier(saved: list[float]) -> list[float]:
    """A limit's state. With nine numbers, the multiplier was exponential in the second."""
    if len(saved) != 9:
        return saved
    value, integral, *rest = saved
    return [value, 2.5 * math.sqrt(0.1 * math.expm1(integral)), *rest]


def upgrade_summary(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A run's `summary.json`. Every ending was `finished`, and scores were those of selection."""
    summary = dict(stored)
    if summary.get("status") == "finished" and summary.keys() >= {"reason", "updates"}:
        if not summary["updates"]:
            summary["status"] = "untrained"
        elif summary["reason"] == "stopped":
            summary["status"] = "stopped"
    if summary.get("best_return") is not None:
        summary.setdefault("scored_on", "selection")
    return summary
