"""Writes plain arrays as a file of demonstrations."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from repertory.experience.npz import check_npz_path, write_npz
from repertory.logs.episodes import checked
from repertory.logs.files import episodes_from_dicts, joined, with_masks
from repertory.spaces.agent import Spaces
from repertory.system.outputs import Output, with_arrays
from repertory.system.urls import Location

_SAVED = Output(
    "file from `save_demonstrations`", with_arrays("episodes/start", without="episodes/seed")
)


def save_demonstrations(
    path: Location,
    episodes: Iterable[Mapping[str, Any]] | Mapping[str, Any],
    observation_space: Any,
    action_space: Any,
) -> None:
    """Writes episodes and their Gymnasium spaces to a `.npz` file for the key `demonstrations`.

    Each dict in `episodes` has `observations` and `actions`, and may have `rewards`, `terminated`,
    `truncated` and the other names that a log may use. A dict holds one episode, whose `terminated`
    may be a single flag, or many with a flag for each step. For a Dict or Tuple space, give a list
    of its values, or the same structure of arrays. It replaces only a file of its own kind.
    """
    check_npz_path(Path(path), _SAVED)
    spaces = Spaces.of(observation_space, action_space)
    given = episodes_from_dicts([episodes] if isinstance(episodes, Mapping) else episodes, spaces)
    spaces = with_masks(spaces, given)
    kept = checked(given, spaces)

    arrays = joined(kept)
    for leaf in (*spaces.leaves, *spaces.action_leaves):
        arrays[leaf.name] = arrays[leaf.name].astype(leaf.field.dtype)
    steps = np.array([episode.steps for episode in kept])
    rows = steps + 1  # The last observation has a row too.
    arrays["episodes/start"] = rows.cumsum() - rows
    arrays["episodes/length"] = steps
    arrays["spaces"] = np.array(spaces.json)
    write_npz(Path(path), arrays)
