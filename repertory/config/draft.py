"""A config as the user gave it: the values that they set, and where they set each one."""

# ruff: noqa: PTH110, PTH112, PTH113 (Path's own tests raise on a name that is too long.)

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn, Self, TypeVar

from pydantic import BaseModel, ValidationError

from repertory.config.bounds import MAX_DEPTH, check_bounds, too_deep
from repertory.config.explain import explain
from repertory.config.files import dotted_keys, read_file, read_value
from repertory.config.literals import is_tagged
from repertory.config.references import (
    REFERENCES,
    holder_of,
    local_files,
    scenarios_in,
    with_references,
)
from repertory.config.schema import AUTO, LOG_KEY, RANDOM, Config
from repertory.config.secrets import without_secrets
from repertory.errors import InputError, suggestion
from repertory.system.text import shortened

Model = TypeVar("Model", bound=BaseModel)

_PRESETS = Path(__file__).parent.parent / "presets"
_SHORTHANDS = {"env": "id", "algo": "name"}
_CALLABLES = [key for key in REFERENCES if key.endswith(("module", "function", "controller"))]
"""The keys that each hold one Reference."""


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_PRESETS.glob("*.yaml"))}


def preset(name: str) -> Path:
    if name.lower() not in presets():
        raise InputError(f"There is no preset {name}. {suggestion(name, presets())}")
    return presets()[name.lower()]


@dataclass
class Draft:
    """The keys that have been set so far, not yet validated."""

    values: dict[str, Any] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    """Where each dotted key was set: a file and line, a flag, or a rule."""

    @classmethod
    def read(cls, source: str | Path | Config | None) -> Self:
        """Reads a preset by its name, a file or a Config."""
        draft = cls()
        if isinstance(source, Config):
            draft.update(source.model_dump(mode="json", exclude_unset=True), "Config")
        elif source is not None:
            path = _locate(source)
            values, lines = read_file(path)
            is_preset = path.parent == _PRESETS
            name = f"preset {path.stem}" if is_preset else str(path)
            draft.update(values, name, None if is_preset else path.parent)
            for section, key in _SHORTHANDS.items():
                if isinstance(values.get(section), str) and section in lines:
                    lines[f"{section}.{key}"] = lines[section]
            draft.origins.update({key: f"{name}, line {line}" for key, line in lines.items()})
        return draft

    def update(self, values: Mapping[str, Any], origin: str, folder: Path | None = Path()) -> None:
        """Sets keys, which may be dotted. The user's code is looked for in `folder`."""
        check_bounds(dict(values), origin)
        changes: dict[str, Any] = {}
        given, replaced = list[str](), set[str]()
        for key, value in values.items():
            if key in _SHORTHANDS and isinstance(value, str):
                key = f"{key}.{_SHORTHANDS[key]}"
            # What follows `constraints` is a key of `info`, which may have dots of its own.
            parts = key.split(".", 1 if key.startswith("constraints.") else -1)
            if not all(parts):
                raise InputError(
                    f"{origin}: {shortened(key, 200)!r} is not a key. Write one like algo.gamma."
                )
            if len(parts) > MAX_DEPTH:
                raise too_deep(origin)
            given += dotted_keys({key: value})
            if not isinstance(value, dict):
                replaced.add(key)
            for part in reversed(parts):
                value = {part: value}
            _merge_into(changes, value)
        kept = {k: place for k, place in self.origins.items() if replaced.isdisjoint(_holders(k))}
        self.origins = kept | dict.fromkeys(given, origin)
        for dotted in _CALLABLES:
            keys, key = holder_of(changes, dotted)
            if isinstance(keys.get(key), str):
                keys[key] = {"id": keys[key]}  # So that its kwargs can be set beside it.
        scenarios = scenarios_in(changes)
        for name, keys in scenarios.items():
            if isinstance(keys, dict):  # Its keys may be dotted too, and may name code.
                own = Draft()
                own.update(keys, origin, folder)
                scenarios[name] = own.values
        if folder is not None:
            self._anchor(changes, folder.resolve())
        check_bounds(changes, origin)  # Dotted keys have become levels, and paths have a folder.
        self._merge(without_secrets(changes))

    def assign(self, assignments: Iterable[str]) -> None:
        """Applies `--set KEY=VALUE` flags."""
        for assignment in assignments:
            key, equals, text = assignment.partition("=")
            if not equals:
                raise InputError(f"--set {assignment}: write KEY=VALUE, as in algo.gamma=0.99.")
            origin = f"--set {shortened(key.strip(), 200)}"
            self.update({key.strip(): read_value(text, origin, key.strip())}, origin)

    def filled(self, defaults: Mapping[str, Any], origin: str) -> "Draft":
        """Another draft, which has these values for the keys that this one leaves out."""
        return self.over(Draft().ruled(defaults, origin))

    def ruled(self, values: Mapping[str, Any], origin: str) -> "Draft":
        """Another draft, in which these values override this one's."""
        values = merged({}, values)
        origins = {key: origin for key, _ in leaves(values)}
        return Draft(values, origins).over(self)

    def over(self, lower: "Draft") -> "Draft":
        """Another draft, which has the keys of both. Where both have a key, this one's counts."""
        own = dict(leaves(self.values))
        origins = {key: origin for key, origin in lower.origins.items() if key not in own}
        return Draft(merged(lower.values, self.values), origins | self.origins)

    def absorb(self, changes: "Draft") -> None:
        """Takes on another draft's keys. With `algo: auto`, the algorithm stays as it was."""
        before = self.config.algo.name
        self._merge(changes.values)
        self.origins |= changes.origins
        if self.config.algo.name == AUTO:
            self._merge({"algo": {"name": before}})

    @cached_property
    def config(self) -> Config:
        """The validated config. It is made on first use, and again only after a change."""
        keys = self.values.keys()
        if keys.isdisjoint(["env", LOG_KEY]) and keys <= Config.model_fields.keys():
            raise InputError(
                "No environment is named. Give a preset (see `repertory presets`), a config file "
                "with env.id, or --env."
            )
        return self.validate(Config, self.values)

    def validate(self, model: type[Model], values: Any, prefix: str = "") -> Model:
        try:
            return model.model_validate(values)
        except ValidationError as error:
            problems = explain(error, model, prefix)
            raise InputError("\n".join(self.place(k) + text for k, text in problems)) from None

    def place(self, key: str) -> str:
        """Where a key was set, as the start of a message."""
        found = next((k for k in (key, *_holders(key)) if k in self.origins), None)
        return f"{self.origins[found]}: " if found else ""

    def refuse(self, key: str, problem: str) -> NoReturn:
        """Raises an error that starts with the key, and with where it was set."""
        raise InputError(f"{self.place(key)}{key} {problem}.")

    def _merge(self, changes: Mapping[str, Any]) -> None:
        self.values = merged(self.values, changes)
        vars(self).pop("config", None)

    def _anchor(self, changes: dict[str, Any], folder: Path) -> None:
        """Makes paths and references to the user's code work from any process and directory."""
        found: list[str] = []

        def anchored(module: str, name: str) -> str:
            if module.endswith(".py"):
                return f"{folder / _expanded(module)}:{name}"
            top = folder / module.partition(".")[0]
            if top.name != "repertory" and (os.path.isdir(top) or os.path.isfile(f"{top}.py")):
                found.append(str(folder))
                self.origins.setdefault("env.import_path", f"rule: {module} lies there")
            return f"{module}:{name}"

        for key in REFERENCES:
            holder, name = holder_of(changes, key)
            if name in holder:
                holder[name] = with_references(holder[name], anchored)
        for key, holder, name in local_files(changes):
            path = folder / _expanded(holder[name])
            is_word = key.startswith("agents.") and holder[name].lower() == RANDOM
            holder[name] = RANDOM if is_word and not os.path.exists(path) else str(path)
        env = merged(self.values, changes).get("env", {})
        paths = env.get("import_path", []) if isinstance(env, dict) else None
        if isinstance(paths, list) and (paths or found):
            absolute = [str(folder / str(path)) for path in paths]
            changes.setdefault("env", {})["import_path"] = list(dict.fromkeys(absolute + found))


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings are merged key by key, and anything else is replaced."""
    result: dict[str, Any] = {}
    _merge_into(result, base)
    _merge_into(result, changes)
    return result


def flattened(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value that is no mapping, with its dotted key."""
    for key, value in values.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value with its dotted key. Unlike in `flattened`, `{}` and `{$env: X}` are values."""
    for key, value in values.items():
        if isinstance(value, dict) and value and not is_tagged(value):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _merge_into(target: dict[str, Any], changes: Mapping[str, Any]) -> None:
    for key, value in changes.items():
        if isinstance(value, Mapping) and not is_tagged(value):
            if not isinstance(target.get(key), dict) or is_tagged(target[key]):
                target[key] = {}
            _merge_into(target[key], value)
        else:
            target[key] = value


def _holders(key: str) -> list[str]:
    """The keys that hold a key: a.b and a, for a.b.c."""
    parts = key.split(".", MAX_DEPTH)
    return [".".join(parts[:count]) for count in range(len(parts) - 1, 0, -1)]


def _expanded(path: str | Path) -> Path:
    """Expands `~`. A name that only starts with a tilde, as an editor's backup may, stays."""
    try:
        return Path(path).expanduser()
    except (RuntimeError, ValueError):
        return Path(path)


def _locate(source: str | Path) -> Path:
    path = _expanded(source)
    if isinstance(source, str) and not os.path.isfile(path):
        if ":" in source or source.rpartition("-v")[2].isdigit():
            raise InputError(f"{source} is no preset or config file. Did you mean --env {source}?")
        if not path.suffix and "/" not in source:
            return preset(source)
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder. To continue a run, use `repertory resume {path}`.")
    return path
