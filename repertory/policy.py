"""A trained policy, loaded from a run's checkpoint."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from repertory.acting import Acting, restore
from repertory.checkpoint import Checkpoint
from repertory.envs.faults import BadValue, check_observation, non_finite
from repertory.errors import InputError
from repertory.folder import RunFolder
from repertory.plan import Plan


class TrainedPolicy:
    """Takes raw observations and gives actions that the environment accepts, on the CPU."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        plan, self._acting = acting_from(checkpoint)
        self._spaces = plan.spaces
        self.config = plan.config
        self.observation_space = plan.spaces.observation
        self.action_space = plan.spaces.action

    def act(self, observation: Any, *, explore: bool = False) -> Any:
        """The action for one observation: the best known, or with `explore` as in training."""
        leaves = self._spaces.leaves
        try:
            check_observation(leaves, observation, ())
        except BadValue as error:
            raise InputError(str(error)) from None
        batch = {leaf.name: np.array([leaf.pick(observation)], leaf.field.dtype) for leaf in leaves}
        if bad := non_finite(batch):
            raise InputError(str(bad[0]))
        actions = self._acting.explore(batch)["action"] if explore else self._acting.exploit(batch)
        return self._spaces.for_env(actions)[0]


def load(path: str | os.PathLike[str], *, checkpoint: str | None = None) -> TrainedPolicy:
    """Loads a run's `best` or `latest` checkpoint, by default the best if one has been scored.

    `path` may also be a checkpoint's file. The environment's code is not needed.
    """
    return TrainedPolicy(Checkpoint.load(checkpoint_path(Path(path), checkpoint)))


def checkpoint_path(path: Path, name: str | None) -> Path:
    if name not in (None, "best", "latest"):
        raise InputError(f"There is no checkpoint {name!r}. Choose best or latest.")
    if path.suffix == ".safetensors" and path.is_file():
        return path
    folder = RunFolder.existing(path)
    for candidate in [name] if name else ["best", "latest"]:
        if folder.checkpoint(candidate).exists():
            return folder.checkpoint(candidate)
    raise InputError(
        f"{path} has no {name + ' ' if name else ''}checkpoint yet. "
        f"Let it train for longer, or continue it with `{folder.resume_command}`."
    )


def acting_from(checkpoint: Checkpoint) -> tuple[Plan, Acting]:
    plan = Plan.from_json(checkpoint.config, checkpoint.spaces)
    policy = plan.policy()
    restore(policy, checkpoint.parts["policy"])
    return plan, Acting(policy)
