"""Gathers the runs that differ only in their seeds, and names each group by what sets it apart."""

import json
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from repertory.runs.listing import StoredRun

_MAX_KEYS = 3


@dataclass(frozen=True)
class RunGroup:
    label: str
    runs: list[StoredRun]


def by_environment(runs: Iterable[StoredRun]) -> dict[str, list[RunGroup]]:
    """Groups each environment's runs apart, since their returns cannot be compared."""
    groups: dict[str, list[RunGroup]] = {}
    for alike in by_task(runs):
        groups.setdefault(alike[0].env_name, []).extend(_labelled(by_settings(alike)))
    return groups


def by_task(runs: Iterable[StoredRun]) -> list[list[StoredRun]]:
    """Gathers the runs that have the same environment and algorithm."""
    return _split(runs, lambda run: (run.env_name, run.algo_name))


def by_settings(runs: Iterable[StoredRun]) -> list[list[StoredRun]]:
    return _split(runs, _settings)


def differing_keys(runs: Sequence[StoredRun]) -> list[str]:
    """Returns the dotted keys, apart from the seed, in which these runs differ."""
    keys = dict.fromkeys(key for run in runs for key in run.config if key != "seed")
    return [key for key in keys if _kinds(runs, [key]) > 1]


def described(run: StoredRun, keys: Sequence[str], examples: Sequence[StoredRun]) -> list[str]:
    """Lists a run's values for these keys, or if they are many, enough to tell examples apart."""
    named = list(keys)
    if len(keys) > _MAX_KEYS:
        named = []
        for key in keys:
            if _kinds(examples, [*named, key]) > _kinds(examples, named):
                named.append(key)
    parts = [_assignment(run, key) for key in named]
    if hidden := len(keys) - len(named):
        parts.append(f"{hidden} more {'key differs' if hidden == 1 else 'keys differ'}")
    return parts


def _labelled(groups: list[list[StoredRun]]) -> Iterator[RunGroup]:
    examples = [runs[0] for runs in groups]
    keys = differing_keys(examples)
    for runs in groups:
        settings = ", ".join([runs[0].algo_name, *described(runs[0], keys, examples)])
        yield RunGroup(f"{settings} ({_members(runs)})", runs)


def _kinds(runs: Sequence[StoredRun], keys: Sequence[str]) -> int:
    return len({tuple(_assignment(run, key) for key in keys) for run in runs})


def _settings(run: StoredRun) -> frozenset[str]:
    return frozenset(_assignment(run, key) for key in run.config if key != "seed")


def _assignment(run: StoredRun, key: str) -> str:
    return f"{key}={_text(run.config[key])}" if key in run.config else f"no {key}"


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _members(runs: Sequence[StoredRun]) -> str:
    if len(runs) == 1:
        return f"seed {runs[0].config.get('seed', '-')}"
    return f"{len(runs)} {'seeds' if _kinds(runs, ['seed']) == len(runs) else 'runs'}"


def _split(
    runs: Iterable[StoredRun], key: Callable[[StoredRun], Hashable]
) -> list[list[StoredRun]]:
    parts: dict[Hashable, list[StoredRun]] = {}
    for run in runs:
        parts.setdefault(key(run), []).append(run)
    return list(parts.values())
