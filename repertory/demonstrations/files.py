"""Episodes in the `.npz` of `evaluate --record`, or in a data set of Minari's."""

import importlib
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from repertory.config.draft import MINARI
from repertory.demonstrations.episodes import Episode, checked, from_arrays
from repertory.errors import InputError
from repertory.experience.npz import FORMAT, check_npz_path, write_npz
from repertory.experience.rows import FIRST, STEP, TERMINATED, TRUNCATED, Array
from repertory.runs.fetching import fetched
from repertory.spaces.agent import MASK, Spaces
from repertory.system.extras import require_extra
from repertory.system.urls import Location


def save_demonstrations(
    path: Location, episodes: Iterable[Mapping[str, Any]], observation_space: Any, action_space: Any
) -> None:
    """Writes plain arrays as a file for `demonstrations`. docs/sparse.md describes an episode."""
    check_npz_path(Path(path))
    spaces = Spaces.of(observation_space, action_space)
    kept = checked((from_arrays(n, each, spaces) for n, each in enumerate(episodes)), spaces)
    columns, lengths = joined(kept), np.array([len(episode.rewards) for episode in kept])
    fields = [leaf.field for leaf in (*spaces.leaves, *spaces.action_leaves)]
    columns |= {field.name: columns[field.name].astype(field.dtype) for field in fields}
    index = {"episodes/start": (lengths + 1).cumsum() - lengths - 1, "episodes/length": lengths}
    write_npz(Path(path), {**columns, **index, "spaces": np.array(spaces.json)})


def read_episodes(source: str, max_rows: int, max_bytes: int) -> tuple[Spaces, list[Episode]]:
    """With the spaces that it declares. They have not been checked yet."""
    if source.startswith(MINARI):
        return _from_minari(source.removeprefix(MINARI).strip(), max_rows, max_bytes)
    with fetched(source) as path:
        try:
            with zipfile.ZipFile(path) as archive:
                _require_room(0, sum(x.file_size for x in archive.infolist()), max_rows, max_bytes)
            with np.load(path) as file:
                return _from_recording(dict(file), max_rows, max_bytes)
        except OSError as error:
            raise InputError(f"Cannot read it: {error.strerror or error}.") from None
        except (LookupError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise InputError(
                f"It is damaged, or no file of episodes ({error!r}). Make one with "
                "`repertory evaluate --record`, or from arrays with repertory.save_demonstrations."
            ) from None


def joined(episodes: list[Episode]) -> dict[str, Array]:
    """As rows, in which an episode's last observation has zeros for its action and reward."""

    def padded(column: Array) -> Array:
        return np.concatenate([column, np.zeros_like(column[:1])])

    def flags(episode: Episode) -> Array:
        column = np.full(len(episode.rewards) + 1, STEP, np.uint8)
        column[0], column[-1] = STEP | FIRST, TERMINATED if episode.terminated else TRUNCATED
        return column

    each = [
        {**e.shown, **{name: padded(x) for name, x in e.actions.items()}}
        | {"reward": padded(e.rewards).astype(np.float32), "flags": flags(e)}
        for e in episodes
    ]
    shared = [name for name in each[0] if all(name in own for own in each)]
    return {name: np.concatenate([own[name] for own in each]) for name in shared}


def _from_recording(
    arrays: dict[str, Array], max_rows: int, max_bytes: int
) -> tuple[Spaces, list[Episode]]:
    if arrays["format"] != FORMAT:
        raise InputError(f"It has format {arrays['format']}, not {FORMAT}. Upgrade Repertory.")
    if "agents/names" in arrays:
        raise InputError("It holds a game's episodes, and only one agent's can be learned from.")
    _require_room(len(flags := arrays["flags"]), 0, max_rows, max_bytes)
    shown = [name for name in arrays if name.partition("/")[0] in ("observation", MASK)]
    actions = [name for name in arrays if name.partition("/")[0] == "action"]
    episodes = []
    for start, length in zip(arrays["episodes/start"], arrays["episodes/length"], strict=True):
        end = min(start + length, len(flags) - 1)  # A log may break off in its last episode.
        episodes.append(
            Episode(
                {name: arrays[name][start : end + 1] for name in shown},
                {name: arrays[name][start:end] for name in actions},
                arrays["reward"][start:end],
                bool(flags[end] & TERMINATED),
            )
        )
    return Spaces.from_json(str(arrays["spaces"])), episodes


def _from_minari(name: str, max_rows: int, max_bytes: int) -> tuple[Spaces, list[Episode]]:
    require_extra("minari", "A data set of Minari's", "minari", "h5py")
    try:
        data = importlib.import_module("minari").load_dataset(name)
    except (OSError, TypeError, ValueError) as error:
        raise InputError(
            f"Minari cannot load it ({error}). Try `minari download {name}`."
        ) from None
    spaces, rows = Spaces.of(data.observation_space, data.action_space), data.total_steps
    row_bytes = sum(column.nbytes for column in spaces.empty_observations(1).values())
    _require_room(rows, rows * row_bytes, max_rows, max_bytes)
    each = (vars(x) | {"terminated": x.terminations} for x in data.iterate_episodes())
    return spaces, [from_arrays(number, given, spaces) for number, given in enumerate(each)]


def _require_room(rows: int, size: int, max_rows: int, max_bytes: int) -> None:
    for key, needed, budget in (("rows", rows, max_rows), ("bytes", size, max_bytes)):
        if needed > budget:
            raise InputError(
                f"It has {needed:,} {key}, and replay.{key} is {budget:,}. Raise that."
            )
