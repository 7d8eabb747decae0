"""Reads the episodes of a log, whichever kind of file or data set it is."""

import importlib
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from repertory.config.columns import ColumnsConfig
from repertory.config.schema import MINARI, Config, ReplayConfig
from repertory.errors import BadValue, InputError
from repertory.experience.npz import FORMAT
from repertory.experience.rows import FIRST, LIFE_LOST, STEP, TERMINATED, TRUNCATED, Array
from repertory.logs.episodes import Episode
from repertory.logs.readers import read_hdf5, read_npz, read_parquet, require_room
from repertory.logs.selection import USUAL_NAMES, selected
from repertory.logs.sheets import read_sheet
from repertory.logs.steps import episodes_in
from repertory.runs.fetching import fetched
from repertory.spaces.agent import MASK, Spaces
from repertory.spaces.game import read_spaces
from repertory.spaces.leaves import Leaf
from repertory.system.extras import require_extra

_BAD_CONTENT = (EOFError, LookupError, MemoryError, TypeError, ValueError)
_KINDS = "It reads .npz, .hdf5, .h5, .csv, .tsv, .txt and .parquet, by the name's ending."


@dataclass(frozen=True)
class Log:
    episodes: list[Episode]
    """The episodes as they were read, before any check."""
    spaces: Spaces | None = None
    """The spaces that the log declares, if any."""
    game: dict[str, Array] | None = None
    """The rows of a game's recording, in place of episodes."""


def read_log(source: str, config: Config, with_rewards: bool) -> Log:
    """Reads a file, a URL or a data set of Minari's. The caller adds its name to any error.

    Without `with_rewards`, a log need not have rewards, or say how its episodes ended.
    """
    if source.startswith(MINARI):
        _require_no_columns(config.columns)
        return _from_minari(source.removeprefix(MINARI).strip(), config.replay)
    with fetched(source) as path:
        try:
            return _from_file(path, config, with_rewards)
        except OSError as error:
            raise InputError(f"Cannot read it: {error.strerror or error}.") from None
        except (*_BAD_CONTENT, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(
                f"It is damaged, or no file of episodes ({error!r:.200}). {_KINDS}"
            ) from None


def with_masks(spaces: Spaces, episodes: list[Episode]) -> Spaces:
    """Adds a mask to the spaces if the episodes have one beside their observations."""
    has_masks = any(MASK in episode.observations for episode in episodes)
    if has_masks and not spaces.mask_size:
        raise InputError(f"It has an {MASK}, and its actions are not discrete. Remove that.")
    return replace(spaces, mask=MASK) if has_masks and not spaces.mask else spaces


def joined(episodes: list[Episode]) -> dict[str, Array]:
    """Joins checked episodes into rows. A last observation's action and reward are zeros."""

    def padded(column: Array) -> Array:
        return np.concatenate([column, np.zeros_like(column[:1])])

    def rows(episode: Episode) -> dict[str, Array]:
        flags = np.full(episode.steps + 1, STEP, np.uint8)
        flags[0], flags[-1] = STEP | FIRST, TERMINATED if episode.terminated else TRUNCATED
        if episode.life_lost is not None:
            flags[episode.life_lost] |= LIFE_LOST
        columns = episode.observations | {name: padded(x) for name, x in episode.actions.items()}
        if episode.rewards is not None:
            columns["reward"] = padded(episode.rewards).astype(np.float32)
        return columns | {"flags": flags}

    each = [rows(episode) for episode in episodes]
    return {name: np.concatenate([own[name] for own in each]) for name in each[0]}


def _from_file(path: Path, config: Config, with_rewards: bool) -> Log:
    columns, replay = config.columns, config.replay
    select = partial(selected, columns=columns, with_rewards=with_rewards)
    match path.suffix.lower():
        case ".csv" | ".tsv" | ".txt":
            parts = read_sheet(path, select, replay, columns)
        case ".parquet":
            parts = read_parquet(path, select, replay)
        case ".hdf5" | ".h5":
            parts = read_hdf5(path, select, replay)
        case _:
            with zipfile.ZipFile(path) as archive:
                sizes = {member.filename: member.file_size for member in archive.infolist()}
            if not any(name.endswith(".npy") for name in sizes):
                raise InputError(f"It is no file of episodes. {_KINDS}")
            if "episodes/start.npy" in sizes or "format.npy" in sizes:
                _require_no_columns(columns)
                require_room(replay, size=sum(sizes.values()))
                with np.load(path) as file:
                    return _from_recording(dict(file), config)
            parts = read_npz(path, select, replay)
    actions = next(x for name, x in parts.items() if name.partition("/")[0] == "action")
    require_room(replay, rows=len(actions))
    if isinstance(columns.terminated, bool):
        parts["terminated"] = np.array(columns.terminated)
    return Log(episodes_in(parts))


def _from_recording(arrays: dict[str, Array], config: Config) -> Log:
    if arrays["format"] != FORMAT:
        raise InputError(f"It has format {arrays['format']}, not {FORMAT}. Upgrade Repertory.")
    flags = arrays["flags"]
    require_room(config.replay, rows=len(flags))
    spaces = read_spaces(str(arrays["spaces"]))
    if "agents/names" in arrays:
        return Log([], spaces, game=arrays)
    observations = [name for name in arrays if name.partition("/")[0] in ("observation", MASK)]
    actions = [name for name in arrays if name.partition("/")[0] == "action"]
    if not actions:
        raise InputError("It has no actions.")
    life_lost = (flags & LIFE_LOST != 0) & config.env.episodic_life
    episodes = []
    for start, length in zip(arrays["episodes/start"], arrays["episodes/length"], strict=True):
        end = min(start + length, len(flags) - 1)  # A log may break off in its last episode.
        episodes.append(
            Episode(
                {name: arrays[name][start : end + 1] for name in observations},
                {name: arrays[name][start:end] for name in actions},
                arrays["reward"][start:end] if "reward" in arrays else None,
                bool(flags[end] & TERMINATED),
                life_lost=life_lost[start : end + 1],
            )
        )
    return Log(episodes, spaces)


def _from_minari(name: str, replay: ReplayConfig) -> Log:
    require_extra("minari", "A data set of Minari's", "minari", "h5py")
    try:
        data = importlib.import_module("minari").load_dataset(name)
    except (OSError, TypeError, ValueError) as error:
        raise InputError(
            f"Minari cannot load it ({error}). Try `minari download {name}`."
        ) from None
    spaces, rows = Spaces.of(data.observation_space, data.action_space), data.total_steps
    row_bytes = sum(column.nbytes for column in spaces.empty_observations(1).values())
    require_room(replay, rows, rows * row_bytes)
    each = (vars(x) | {MASK: (x.infos or {}).get(MASK)} for x in data.iterate_episodes())
    return Log(episodes_from_dicts(each, spaces), spaces)


def episodes_from_dicts(given: Iterable[Mapping[str, Any]], spaces: Spaces) -> list[Episode]:
    """Reads dicts that each hold one episode, or several with a flag for each step."""
    episodes = []
    for number, arrays in enumerate(given):
        if not isinstance(arrays, Mapping):
            raise InputError(f"Episode {number} must be a dict of observations and actions.")
        parts = _parts_of(number, arrays, spaces)
        try:
            episodes += episodes_in(parts)
        except (InputError, ValueError) as error:  # NumPy's, for lists of unequal lengths.
            raise InputError(f"Episode {number}: {error}") from None
    return episodes


def _parts_of(number: int, arrays: Mapping[str, Any], spaces: Spaces) -> dict[str, Any]:
    parts = {}
    for part, names in USUAL_NAMES.items():
        if found := [arrays[name] for name in names if arrays.get(name) is not None]:
            parts[part] = found[0]
    if np.isscalar(parts.get("episode")):  # It numbers the dict, and none of its steps.
        del parts["episode"]
    for part, leaves, prefix in (
        ("observation", spaces.leaves, ""),
        ("action", spaces.action_leaves, ""),
        ("next_observation", spaces.leaves, "next_"),
    ):
        if part in parts:
            values = parts.pop(part)
            parts |= {prefix + leaf.name: _column(number, leaf, values) for leaf in leaves}
        elif not prefix:
            raise InputError(f"Episode {number} has no {USUAL_NAMES[part][0]}. Add them.")
    return parts


def _column(number: int, leaf: Leaf, values: Any) -> Array:
    """Picks a leaf's values from arrays by key, or from a list with one value for each step."""
    try:
        is_by_step = isinstance(values, list) and leaf.path
        return np.array([leaf.pick(x) for x in values]) if is_by_step else leaf.pick(values, True)
    except (BadValue, LookupError, TypeError, ValueError) as error:
        raise InputError(f"Episode {number} has no array for {leaf.name}: {error!r}.") from None


def _require_no_columns(columns: ColumnsConfig) -> None:
    if columns.model_dump(exclude_defaults=True):
        raise InputError("It says itself what it holds, and takes no `columns`. Remove that key.")
