"""Reads YAML, TOML and JSON into plain values, noting the line on which each key stands."""

import codecs
import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from repertory.errors import InputError

_MAX_BYTES = 2**20
_MAX_VALUES = 100_000


class _Loader(yaml.SafeLoader):
    """Reads `1e-4` as a number and a date as text, where YAML 1.1 does the opposite."""


class _Dumper(yaml.SafeDumper):
    """Quotes whatever text the loader would take for a number."""


for _kind in (_Loader, _Dumper):
    _kind.add_implicit_resolver(
        "tag:yaml.org,2002:float",
        re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+$"),
        list("-+0123456789."),
    )
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: str(node.value))


def read_file(path: Path) -> tuple[dict[str, Any], dict[str, int]]:
    """The file's values, and the line of each dotted key."""
    readers = {".yaml": _read_yaml, ".yml": _read_yaml, ".toml": _read_toml, ".json": _read_json}
    reader = readers.get(path.suffix.lower())
    if reader is None:
        cure = f"Did you mean --env {path}:NAME?" if path.suffix == ".py" else "Rename it."
        raise InputError(f"{path}: a config's name must end in .yaml, .toml or .json. {cure}")
    try:
        values, lines = reader(_decode(path), str(path))
    except RecursionError:
        raise InputError(f"{path}: its values are nested too deeply.") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} holds no keys. The least it needs is env.id.")
    return values, lines


def read_value(text: str, source: str) -> Any:
    """One value from the command line, which is read as YAML."""
    return _read_yaml(text, source)[0]


def to_yaml(values: dict[str, Any]) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def _decode(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > _MAX_BYTES:
        raise InputError(f"{path} is larger than the 1 MiB that a config may have.")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = re.sub(r"\r\n?", "\n", data.decode("utf-16" if wide else "utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8. Save it as UTF-8.") from None
    # Text that was copied from a web page has them, and YAML would take them for part of a word.
    if found := re.search(r"(?m)^ *(?:[\w.\"]+ *[:=])?\xa0", text):
        line = _line(text, found.start())
        raise InputError(f"{path}, line {line}: this has a no-break space. Type a plain one.")
    return text


def _read_yaml(text: str, source: str) -> tuple[Any, dict[str, int]]:
    lines: dict[str, int] = {}
    budget = iter(range(_MAX_VALUES))

    def visit(node: yaml.Node, prefix: str) -> None:
        if next(budget, None) is None:
            raise InputError(f"{source} expands to more than {_MAX_VALUES:,} values.")
        if isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                lines[f"{prefix}{index}"] = item.start_mark.line + 1
                visit(item, f"{prefix}{index}.")
        elif isinstance(node, yaml.MappingNode):
            for name, value in node.value:
                key, line = f"{prefix}{name.value}", name.start_mark.line + 1
                if key in lines:
                    raise _repeated(source, key, lines[key], line)
                if name.tag.rpartition(":")[2] not in ("str", "merge"):
                    raise InputError(
                        f"{source}, line {line}: the key {key} must be text. Quote it."
                    )
                lines[key] = line
                visit(value, f"{key}.")

    try:
        loader = _Loader(text)
        if (root := loader.get_single_node()) is None:
            return None, lines
        visit(root, "")
        return loader.construct_document(root), lines
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, [error.context, error.problem]))
        raise InputError(f"{source}, line {line}: not valid YAML: {problem}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{source}: not valid YAML: {error}") from None


def _read_toml(text: str, source: str) -> tuple[Any, dict[str, int]]:
    try:
        values = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{source}: not valid TOML: {error}.") from None
    uncommented = re.sub(r"(?m)^[ \t]*#.*", "", text)
    return values, dict(_find_keys(values, uncommented))


def _read_json(text: str, source: str) -> tuple[Any, dict[str, int]]:
    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for key, value in pairs:
            if key in values:
                found = [_line(text, m.start()) for m in _mentions(key, text, 0)] or [1]
                raise _repeated(source, key, found[0], found[-1])
            values[key] = value
        return values

    try:
        values = json.loads(text, object_pairs_hook=mapping)
    except json.JSONDecodeError as error:
        raise InputError(f"{source}, line {error.lineno}: not valid JSON: {error.msg}.") from None
    return values, dict(_find_keys(values, text))


def _find_keys(
    values: Any, text: str, prefix: str = "", start: int = 0
) -> Iterator[tuple[str, int]]:
    """These parsers keep no places, so each key is looked for after the one that holds it."""
    if isinstance(values, dict):
        for key, value in values.items():
            if match := next(_mentions(key, text, start), None):
                yield prefix + key, _line(text, match.start())
                yield from _find_keys(value, text, f"{prefix}{key}.", match.end())


def _mentions(key: str, text: str, start: int) -> Iterator[re.Match[str]]:
    return re.compile(rf"(?<!\w){re.escape(key)}[\"']?\s*[:=.\]]").finditer(text, start)


def _line(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _repeated(source: str, key: str, first: int, again: int) -> InputError:
    return InputError(f"{source}, line {again}: {key} is already set on line {first}. Keep one.")
