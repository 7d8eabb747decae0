"""A config as the user gave it: the values that they set, and where they set each one."""

# ruff: noqa: PTH110, PTH112, PTH113 (Path's own tests raise on a name that is too long.)

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError

from repertory.config.bounds import MAX_DEPTH, check_bounds, too_deep
from repertory.config.explain import explain
from repertory.config.files import read_file, read_value
from repertory.config.literals import is_tagged
from repertory.config.references import REFERENCES, holder_of, scenarios_in
from repertory.config.schema import AUTO, RANDOM, Config
from repertory.config.secrets import without_secrets
from repertory.errors import InputError, suggestion
from repertory.system.text import shortened
from repertory.system.urls import url_in

Model = TypeVar("Model", bound=BaseModel)

MINARI = "minari:"
"""Starts the name of one of its data sets."""

_PRESETS = Path(__file__).parent.parent / "presets"
_SHORTHANDS = {"env": "id", "algo": "name"}
_CALLABLES = [key for key in REFERENCES if key.endswith(("module", "function"))]
"""The keys that each hold one Reference."""


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_PRESETS.glob("*.yaml"))}


def preset(name: str) -> Path:
    if name.lower() not in presets():
        raise InputError(f"There is no preset {name}. {suggestion(name, presets())}")
    return presets()[name.lower()]


@dataclass
class Draft:
    values: dict[str, Any] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, source: str | Path | Config | None) -> Self:
        """From a preset's name, a file or a Config."""
        draft = cls()
        if isinstance(source, Config):
            draft.update(source.model_dump(mode="json", exclude_unset=True), "Config")
        elif source is not None:
            path = _locate(source)
            values, lines = read_file(path)
            is_preset = path.parent == _PRESETS
            name = f"preset {path.stem}" if is_preset else str(path)
            draft.update(values, name, None if is_preset else path.parent)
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
            if not all(parts := key.split(".")):
                raise InputError(
                    f"{origin}: {shortened(key, 200)!r} is not a key. Write one like algo.gamma."
                )
            if len(parts) > MAX_DEPTH:
                raise too_deep(origin)
            given += _dotted(key, value)
            if not isinstance(value, dict):
                replaced.add(key)
            for part in reversed(parts):
                value = {part: value}
            _merge_into(changes, value)
        self.origins = {
            known: place
            for known, place in self.origins.items()
            if replaced.isdisjoint(_holders(known))
        } | dict.fromkeys(given, origin)
        for dotted in _CALLABLES:
            keys, key = holder_of(changes, dotted)
            if isinstance(keys.get(key), str):
                keys[key] = {"id": keys[key]}  # So that its kwargs can be set beside it.
        for name, keys in (scenarios := scenarios_in(changes)).items():
            if isinstance(keys, dict):  # Its keys may be dotted too, and may name code.
                (own := Draft()).update(keys, origin, folder)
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

    def filled(self, defaults: Mapping[str, Any]) -> "Draft":
        """Another draft, in which these count as given unless the user gave others."""
        return Draft(merged(defaults, self.values), self.origins)

    def absorb(self, changes: "Draft") -> None:
        """With `algo: auto`, the algorithm stays the one that was chosen."""
        before = self.config.algo.name
        self._merge(changes.values)
        self.origins |= changes.origins
        if self.config.algo.name == AUTO:
            self._merge({"algo": {"name": before}})

    @cached_property
    def config(self) -> Config:
        """Validated on first use, and again only after a change."""
        if (
            not self.values.keys() & {"env", "demonstrations"}
            and self.values.keys() <= Config.model_fields.keys()
        ):
            raise InputError(
                "No environment is named. Give a preset (see `repertory presets`), a config file "
                "with env.id, or --env."
            )
        return self.validate(Config, self.values)

    def with_defaults(self, defaults: Mapping[str, Any]) -> Config:
        return self.validate(Config, merged(defaults, self.values))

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

    def refuse_any(self, conflicts: Mapping[tuple[str, str], object]) -> None:
        """Each is a key and its problem, with whether that applies."""
        for (key, problem), applies in conflicts.items():
            if applies:
                raise InputError(f"{self.place(key)}{key} {problem}.")

    def _merge(self, changes: Mapping[str, Any]) -> None:
        self.values = merged(self.values, changes)
        vars(self).pop("config", None)

    def _anchor(self, changes: dict[str, Any], folder: Path) -> None:
        """Makes paths and references to the user's code work from any process and directory."""

        def anchored(reference: Any) -> Any:
            if isinstance(reference, list):
                return [anchored(item) for item in reference]
            if isinstance(reference, dict) and "id" in reference:
                return {**reference, "id": anchored(reference["id"])}
            if not isinstance(reference, str) or ":" not in reference:
                return reference
            module, _, name = reference.rpartition(":")
            if module.endswith(".py"):
                return f"{folder / _expanded(module)}:{name}"
            top = folder / module.partition(".")[0]
            if top.name != "repertory" and (os.path.isdir(top) or os.path.isfile(f"{top}.py")):
                found.append(str(folder))
            return reference

        found: list[str] = []
        for dotted in REFERENCES:
            keys, key = holder_of(changes, dotted)
            if key in keys:
                keys[key] = anchored(keys[key])
        for keys, key in _checkpoints(changes):
            if isinstance(source := keys.get(key), str) and source != RANDOM and not url_in(source):
                path = folder / _expanded(source)
                is_word = keys is not changes and source.lower() == RANDOM
                keys[key] = RANDOM if is_word and not os.path.exists(path) else str(path)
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


def _merge_into(target: dict[str, Any], changes: Mapping[str, Any]) -> None:
    for key, value in changes.items():
        if isinstance(value, Mapping) and not is_tagged(value):
            if not isinstance(target.get(key), dict) or is_tagged(target[key]):
                target[key] = {}
            _merge_into(target[key], value)
        else:
            target[key] = value


def _holders(key: str) -> list[str]:
    """a.b and a, for a.b.c."""
    parts = key.split(".", MAX_DEPTH)
    return [".".join(parts[:count]) for count in range(len(parts) - 1, 0, -1)]


def _expanded(path: str | Path) -> Path:
    """A name that only starts with a tilde, as an editor's backup may, stays as it is."""
    try:
        return Path(path).expanduser()
    except (RuntimeError, ValueError):
        return Path(path)


def _checkpoints(changes: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    """The keys that may name one or a file of data, each with the mapping that it is in."""
    yield changes, "warm_start"
    if not str(changes.get("demonstrations")).startswith(MINARI):
        yield changes, "demonstrations"
    if isinstance(agents := changes.get("agents"), dict):
        yield agents, "opponent"
        if isinstance(frozen := agents.get("frozen"), dict):
            yield from ((frozen, name) for name in frozen)


def _dotted(key: str, value: Any) -> list[str]:
    inner = value.items() if isinstance(value, dict) else ()
    return [key, *(found for name, item in inner for found in _dotted(f"{key}.{name}", item))]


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
