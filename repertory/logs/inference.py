"""The spaces of a log that declares none."""

from dataclasses import replace

import numpy as np
from gymnasium.spaces import Dict

from repertory.errors import InputError
from repertory.logs.episodes import Episode, require_numbers
from repertory.spaces.agent import MASK, Spaces
from repertory.spaces.inferred import action_space, observed_space
from repertory.spaces.leaves import Space


def inferred_spaces(episodes: list[Episode]) -> Spaces:
    if not episodes:
        raise InputError("There is no episode with a step.")
    columns = {
        name: np.concatenate([(e.observations | e.actions)[name] for e in episodes])
        for name in episodes[0].observations | episodes[0].actions
    }
    masks = columns.pop(MASK, None)
    mask_size = None if masks is None else masks[0].size
    spaces = {}
    for name, values in columns.items():
        require_numbers(name, values)
        is_action = name in episodes[0].actions
        spaces[name] = (
            action_space(name, values, mask_size) if is_action else observed_space(values)
        )
    inferred = Spaces.of(_nested("observation", spaces), _nested("action", spaces))
    return replace(inferred, is_inferred=True)


def _nested(root: str, spaces: dict[str, Space]) -> Space:
    """From the spaces of leaves by their names."""
    if root in spaces:
        return spaces[root]
    inside = (name.removeprefix(f"{root}/") for name in spaces if name.startswith(f"{root}/"))
    keys = {name.partition("/")[0] for name in inside}
    return Dict({key: _nested(f"{root}/{key}", spaces) for key in keys})
