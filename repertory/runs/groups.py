"""Gathers the runs that differ only in their seeds, and names each group by what sets it apart."""

import json
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from repertory.runs.listing import StoredRun

Item = TypeVar("Item")

_MAX_KEYS = 3


@dataclass(frozen=True)
class RunGroup:
    label: str
    runs: list[StoredRun]


def by_environment(runs: Iterable[StoredRun]) -> dict[str, list[RunGroup]]:
    """Returns of different environments cannot be compared, so each has groups of its own."""
    return {
        same_env[0].env_name: [
            group
            for same_algo in _split(same_env, lambda run: run.algo_name)
            for group in _labelled(by_settings(same_algo))
        ]
        for same_env in _split(runs, lambda run: run.env_name)
    }


def by_settings(runs: Iterable[StoredRun]) -> list[list[StoredRun]]:
    return _split(runs, _settings)


def differing_keys(runs: Sequence[StoredRun]) -> list[str]:
    """Dotted, and never the seed."""
    keys = dict.fromkeys(key for run in runs for key in run.config if key != "seed")
    return [key for key in keys if _kinds(runs, [key]) > 1]


def described(run: StoredRun, keys: Sequence[str], examples: Sequence[StoredRun]) -> list[str]:
    """Its values for these keys, or if they are many, for enough to tell the examples apart."""
    shown = list(keys)
    if len(keys) > _MAX_KEYS:
        shown = []
        for key in keys:
            if _kinds(examples, [*shown, key]) > _kinds(examples, shown):
                shown.append(key)
    hidden = len(keys) - len(shown)
    more = [f"{hidden} more {'key differs' if hidden == 1 else 'keys differ'}"] * bool(hidden)
    return [*(_assignment(run, key) for key in shown), *more]


def _labelled(groups: list[list[StoredRun]]) -> list[RunGroup]:
    examples = [runs[0] for runs in groups]
    keys = differing_keys(examples)
    labels = [", ".join([run.algo_name, *described(run, keys, examples)]) for run in examples]
    return [
        RunGroup(f"{a} ({_members(runs)})", runs) for a, runs in zip(labels, groups, strict=True)
    ]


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


def _split(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    parts: dict[Hashable, list[Item]] = {}
    for item in items:
        parts.setdefault(key(item), []).append(item)
    return list(parts.values())
