"""Records what each start of a run was given, in `history.jsonl` and `versions.json`."""

import json
import platform
import re
import sys
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from repertory.config.draft import Draft, flattened
from repertory.system.files import write_atomically

_HISTORY, _VERSIONS = "history.jsonl", "versions.json"
_BEHIND_A_SCORE = {
    "ale-py": "ale_py",
    "box2d": "Box2D",
    **{name: name for name in ("envpool", "gymnasium", "mpe2", "mujoco", "pettingzoo", "torch")},
}
"""Packages, with the modules by which they are imported."""


def record_start(
    run: Path, before: dict[str, Any] | None, now: dict[str, Any], facts: Mapping[str, Any]
) -> None:
    """Adds a line if the run is new, has `warnings`, or has another config or other packages."""
    versions, earlier = _installed(), stored_versions(run)
    changed = _differences(dict(flattened(before)), dict(flattened(now))) if before else {}
    upgraded = _differences(earlier, versions) if earlier else {}
    if before is None or changed or upgraded or facts.get("warnings"):
        line = {"time": datetime.now(UTC).isoformat(timespec="seconds"), **facts}
        line |= {"changed": changed, "versions": upgraded}
        path = run / _HISTORY
        lines = path.read_bytes() if path.exists() else b""
        write_atomically(path, lines + json.dumps(line).encode() + b"\n")
    if versions != earlier:
        write_atomically(run / _VERSIONS, (json.dumps(versions, indent=2) + "\n").encode())


def described(given: Draft) -> dict[str, Any]:
    """Returns, for a run's first line, the keys that the user set, and which of them in a file."""
    places = {key: given.place(key) for key, _ in flattened(given.values)}
    in_files = (key for key, place in places.items() if re.search(r", line \d+: $", place))
    in_file = [key for key in in_files if not places[key].startswith("preset ")]
    return {"given": given.values, "in_file": in_file}


def first_given(run: Path) -> tuple[Draft, list[str]]:
    """Returns what `described` recorded when the run began, or nothing if that is missing."""
    try:
        line = json.loads((run / _HISTORY).read_bytes().partition(b"\n")[0])
        return Draft(dict(line["given"])), list(line["in_file"])
    except (OSError, KeyError, TypeError, ValueError):
        return Draft(), []


def was_set(run: Path, key: str, follows: str) -> bool:
    """Whether the user has set a key that otherwise `follows` another. If in doubt, they have."""
    try:
        first, *later = map(json.loads, (run / _HISTORY).read_bytes().splitlines())
        changes = [line["changed"] for line in later]
        is_given = key in dict(flattened(first["given"]))
    except (OSError, AttributeError, KeyError, TypeError, ValueError):
        return True
    return is_given or any(key in changed and follows not in changed for changed in changes)


def stored_warnings(run: Path) -> list[str]:
    """Returns what the checks before each start have warned of."""
    try:
        lines = map(json.loads, (run / _HISTORY).read_bytes().splitlines())
        return [str(text) for line in lines for text in line.get("warnings", ())]
    except (OSError, AttributeError, TypeError, ValueError):
        return []


def other_versions(run: Path, modules: Iterable[str]) -> list[str]:
    """Lists the packages that bear on a score or hold these modules, and have changed version."""
    wanted = {name for name, module in _BEHIND_A_SCORE.items() if module in sys.modules}
    wanted |= {_canonical(module.partition(".")[0]) for module in modules}
    stored, found = stored_versions(run), []
    for name in sorted(wanted & stored.keys()):
        for package in metadata.distributions(name=name):
            if package.version != stored[name]:
                found.append(f"{name} {stored[name]} (now {package.version})")
            break
    return found


def _installed() -> dict[str, str]:
    described = reversed([package.metadata for package in metadata.distributions()])
    versions = {_canonical(x["Name"]): x["Version"] for x in described if "Name" in x}
    return {"python": platform.python_version(), **dict(sorted(versions.items()))}


def _canonical(name: str) -> str:
    return name.lower().replace("_", "-")


def stored_versions(run: Path) -> dict[str, str]:
    try:
        return dict(json.loads((run / _VERSIONS).read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


def _differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, list[Any]]:
    pairs = {key: [before.get(key), now.get(key)] for key in {**before, **now}}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}
