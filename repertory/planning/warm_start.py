"""Starts a run from another run's weights."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Dict
from torch import nn

from repertory.agent.acting import State, restore, snapshot
from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.config.schema import AlgoConfig, NetworkConfig, NormalizeConfig
from repertory.config.upgrade import upgrade
from repertory.errors import InputError
from repertory.experience.reports import MAX_MAGNITUDE
from repertory.experience.rows import FLOAT32_MAX, Array
from repertory.extend.imagination import Imagination
from repertory.runs.checkpoint import Checkpoint, checkpoint_path
from repertory.runs.fetching import checkpoint_files, fetched
from repertory.runs.weights_json import read_parts
from repertory.spaces.agent import Spaces


class WarmStart:
    """Takes weights and the normalisers. Optimisers, schedules and counters start afresh."""

    def __init__(self, source: str) -> None:
        self._source = source
        try:
            with fetched(source, *checkpoint_files(None)) as path:
                self._parts, config = _read(path)
            _check(self._parts, source)
            network = Draft().validate(NetworkConfig, config.get("network", {}), "network.")
            normalize = Draft().validate(NormalizeConfig, config.get("normalize", {}), "normalize.")
            discount = {k: v for k, v in config.get("algo", {}).items() if k == "gamma"}
            algo = Draft().validate(AlgoConfig, discount, "algo.")
        except InputError as error:
            raise InputError(f"warm_start: {error}") from None
        self.codes = normalize.codes
        self.algorithm = str(config.get("algo", {}).get("name"))
        self.gamma = algo.gamma if discount else None
        """None for an export, which has no critics."""
        self._policy_keys = config.get("policy_keys")
        left_out = {"module", "critic_only"} if self._policy_keys else {"module"}
        layers = network.model_dump(mode="json", exclude=left_out)
        self.keys = {"normalize": normalize.model_dump(include={"deviations", "observation_clip"})}
        self.keys |= {"network": layers} if "network" in config else {}
        """Defaults for the new run. They lack `network.module`, since weights must not run code."""

    def keys_for(self, spaces: Spaces) -> dict[str, Any]:
        """`network.critic_only` for an export, which names only the keys that its policy sees."""
        if not (self._policy_keys and isinstance(spaces.observation, Dict)):
            return {}
        hidden = [key for key in spaces.observation if key not in self._policy_keys]
        return {"network": {"critic_only": hidden}}

    def normalizer(self, spaces: Spaces) -> State:
        """The normaliser's statistics. Those of whole stacks are cut to the newest frame's."""
        sizes = {field.name: math.prod(field.shape) for field in spaces.stored_fields}
        saved = self._parts.get("normalizer", {})
        return {name: moments[:, -sizes.get(name, 0) :].copy() for name, moments in saved.items()}

    def check_normalizer(self, spaces: Spaces, sizes: Mapping[str, int]) -> None:
        """Refuses statistics that do not fit the run's `sizes`. A transform's may go unused."""
        for name, moments in self.normalizer(spaces).items():
            wanted = sizes.get(name)
            is_observed = "observation" in name.split("/")
            if moments.shape[1] != wanted and (wanted or is_observed):
                raise InputError(
                    f"warm_start: the normaliser of {self._source} does not fit: its {name} has "
                    f"{moments.shape[1]} elements, and ours has {wanted or 'none'}. Use that "
                    "run's spaces, and its keys under `normalize`."
                )

    def load_policy(self, plan: Plan, policy: nn.Module) -> None:
        """Loads the weights into a policy, and in a game only into those that learn."""
        policy, saved = plan.learning(policy, self._parts["policy"])
        # An export lacks the statistics of what only critics see, so those start afresh.
        fresh = {name: array for name, array in snapshot(policy).items() if ".critic_only." in name}
        saved = fresh | dict(saved)
        theirs = {name: array.shape for name, array in saved.items()}
        ours = {name: tuple(tensor.shape) for name, tensor in policy.state_dict().items()}
        for name in sorted(theirs | ours):
            if theirs.get(name) != ours.get(name):
                raise InputError(
                    f"warm_start: the policy of {self._source} does not fit: its {name} is "
                    f"{theirs.get(name, 'absent')}, and ours is {ours.get(name, 'absent')}. "
                    "Use that run's spaces, kind of algorithm, and keys under `network` and "
                    "`normalize`."
                )
        restore(policy, saved)

    @torch.no_grad()
    def load_critics(self, trainer: nn.Module) -> None:
        """Loads the trainer's other parameters, if they all fit. A related algorithm's may not."""
        saved = self._parts.get("trainer", {})
        models = tuple(
            f"{name}." for name, part in trainer.named_modules() if isinstance(part, Imagination)
        )
        # The source may lack a single number, such as a temperature, or a model to imagine with.
        ours = {
            name: parameter
            for name, parameter in trainer.named_parameters()
            if name in saved or (parameter.ndim and not name.startswith(models))
        }
        if all(name in saved and saved[name].shape == ours[name].shape for name in ours):
            for name, parameter in ours.items():
                parameter.copy_(torch.from_numpy(saved[name]))


def _read(source: Path) -> tuple[dict[str, State], dict[str, Any]]:
    """The parts of a checkpoint or an export, and as much of its config as it has."""
    if source.suffix.lower() == ".json":
        parts, config = read_parts(source)
        return parts, upgrade(config)
    path = checkpoint_path(source, None)
    saved = Checkpoint.load(path)
    parts = saved.parts
    if "trainer" not in parts:  # Such a `best` has the rest of its run beside it.
        parts = Checkpoint.load(path.with_stem("latest")).parts | parts
    return parts, json.loads(saved.config)


def _check(parts: Mapping[str, State], source: str) -> None:
    if "policy" not in parts:
        raise InputError(f"{source} holds no policy. Name a run's folder or checkpoint.")
    for name, array in (parts["policy"] | parts.get("trainer", {})).items():
        if array.dtype.kind not in "biuf" or not (np.abs(array) <= FLOAT32_MAX).all():
            raise InputError(f"{source}: {name} has something that is no finite float32 number.")
    for name, moments in parts.get("normalizer", {}).items():
        if moments.ndim != 2 or len(moments) != 3 or not _are_statistics(*moments):
            raise InputError(
                f"{source}: the normaliser's {name} must be three rows: counts, means and "
                "variances. Restore the file from a copy."
            )


def _are_statistics(count: Array, mean: Array, variance: Array) -> bool:
    unsigned = np.concatenate([count, variance]).astype(np.float64)
    is_sound = ((unsigned >= 0) & (unsigned <= MAX_MAGNITUDE)).all()
    return bool(is_sound and (np.abs(mean) <= FLOAT32_MAX).all())
