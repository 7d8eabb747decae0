"""Cuts arrays with a row for each step into episodes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from repertory.errors import InputError
from repertory.experience.rows import Array
from repertory.logs.episodes import Episode
from repertory.logs.flags import as_flags, as_masks
from repertory.spaces.agent import MASK


def episodes_in(parts: Mapping[str, Any]) -> list[Episode]:
    """Cuts the parts of a Selection into episodes. A single flag says how all of them end.

    Without its last observation, an episode that was truncated loses its last step.
    """
    actions = _arrays(parts, "action")
    steps = len(next(iter(actions.values())))
    if not steps:
        return []
    observations, following = _arrays(parts, "observation"), _following(parts, steps)
    rewards = _arrays(parts, "reward").get("reward")
    for name, values in (actions | _arrays(parts, "reward")).items():
        _require_rows(name, values, steps)
    if MASK in parts:
        observations[MASK] = as_masks(MASK, _arrays(parts, MASK)[MASK])
    is_end, terminated = _ends(parts, steps)
    if terminated is None and rewards is not None:
        raise InputError(
            "Nothing says which episodes terminated, and which were cut off. Add `terminated`, "
            "or set columns.terminated to what holds it, or to true or false for all episodes."
        )
    is_end |= _jumps(observations, following, steps)
    stops: list[int] = (np.flatnonzero(is_end) + 1).tolist()
    spans = list(zip([0, *stops[:-1]], stops, strict=True))
    by_episode = {name: _by_episode(name, values, spans) for name, values in observations.items()}
    episodes = []
    for number, (start, stop) in enumerate(spans):
        own = {name: pieces[number] for name, pieces in by_episode.items()}
        for name, values in following.items():
            own[name] = np.concatenate([own[name][: stop - start], values[stop - 1 : stop]])
        # Without rewards, nothing is bootstrapped, so every end is as good as a termination.
        is_final = rewards is None or terminated is None or bool(terminated[stop - 1])
        own_actions = {name: values[start:stop] for name, values in actions.items()}
        own_rewards = None if rewards is None else rewards[start:stop]
        episodes.append(_completed(Episode(own, own_actions, own_rewards, is_final)))
    return episodes


def _arrays(parts: Mapping[str, Any], root: str) -> dict[str, Array]:
    return {name: np.atleast_1d(x) for name, x in parts.items() if name.partition("/")[0] == root}


def _following(parts: Mapping[str, Any], steps: int) -> dict[str, Array]:
    """Returns the observation after each step, if the log has it."""
    following = {}
    for name, values in _arrays(parts, "next_observation").items():
        before = name.removeprefix("next_")
        if before not in parts or np.shape(parts[before])[1:] != values.shape[1:]:
            raise InputError(f"{name} must have the form of {before}.")
        if len(parts[before]) == steps:  # With more, it has its last observations anyway.
            _require_rows(name, values, steps)
            following[before] = values
    return following


def _ends(parts: Mapping[str, Any], steps: int) -> tuple[Array, Array | None]:
    """Says which steps end an episode and, if the log tells, which of them terminate it."""
    names = [name for name in ("terminated", "truncated", "done") if name in parts]
    given = {name: _column_or_flag(name, parts[name], steps) for name in names}
    is_end = np.zeros(steps, np.bool_)
    for flags in given.values():
        if flags.ndim:
            is_end |= flags
    is_end[-1] = True
    if "episode" in parts:
        is_end |= _label_changes(np.ravel(parts["episode"]), is_end)
    terminated, truncated = given.get("terminated"), given.get("truncated")
    if terminated is None and truncated is None:
        return is_end, None
    if terminated is not None and (terminated.ndim or truncated is None or not truncated.ndim):
        return is_end, terminated & is_end
    # Here it is only known where episodes end, and which of them were cut off.
    ends = given.get("done", np.False_) if terminated is None else terminated
    return is_end, ends & is_end & ~given["truncated"]


def _column_or_flag(name: str, values: Any, steps: int) -> Array:
    flags = as_flags(name, values)
    if not flags.ndim:
        return flags
    if flags.size != steps and flags.size and not flags.ravel()[:-1].any():
        return np.asarray(flags.any())  # However many there are, they tell of one end.
    _require_rows(name, flags.ravel(), steps)
    return flags.ravel()


def _label_changes(labels: Array, is_end: Array) -> Array:
    """Finds where the episode's label changes. It may come again only after a flagged end."""
    _require_rows("episode", labels, len(is_end))
    changes = np.append(labels[:-1] != labels[1:], True)
    unfinished = set()
    for step in np.flatnonzero(changes):
        if (label := labels[step]) in unfinished:
            raise InputError(
                f"The steps of episode {label} do not follow each other. Sort the rows by "
                "episode, and then by time."
            )
        if not is_end[step]:
            unfinished.add(label)
    return changes


def _jumps(observations: dict[str, Array], following: dict[str, Array], steps: int) -> Array:
    """Finds the steps that did not lead to the next row's observation."""
    jumps = np.zeros(steps, np.bool_)
    for name, values in following.items():
        differs = values[:-1] != observations[name][1:]
        jumps[:-1] |= differs.any(axis=tuple(range(1, differs.ndim)))
    return jumps


def _by_episode(name: str, values: Array, spans: list[tuple[int, int]]) -> list[Array]:
    """Splits observations, which may include the last of no episode, the final one, or all."""
    steps = spans[-1][1]
    if len(values) == steps + len(spans):
        return [values[start + n : stop + n + 1] for n, (start, stop) in enumerate(spans)]
    if len(values) != steps + 1:
        _require_rows(name, values, steps)
    return np.split(values, [stop for _, stop in spans[:-1]])


def _completed(episode: Episode) -> Episode:
    """Adds any missing row for the last observation. An unknown mask there allows nothing."""
    steps, observations = episode.steps, dict(episode.observations)
    short = [name for name, values in observations.items() if len(values) == steps]
    if not episode.terminated and set(short) - {MASK}:
        return episode.without_last_step()
    for name in short:  # Nothing is bootstrapped from such an observation, so any will do.
        last = observations[name][-1:]
        observations[name] = np.concatenate(
            [observations[name], np.zeros_like(last) if name == MASK else last]
        )
    return Episode(observations, episode.actions, episode.rewards, episode.terminated)


def _require_rows(name: str, values: Array, steps: int) -> None:
    if len(values) != steps:
        raise InputError(f"{name} has {len(values):,} rows, and there are {steps:,} actions.")
