"""Reads YAML 1.2, TOML and JSON into plain values, noting the line on which each key stands."""

import copy
import functools
import json
import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from repertory.config.bounds import (
    MAX_DEPTH,
    MAX_DIGITS,
    SizeLimit,
    check_bounds,
    too_deep,
    too_long,
)
from repertory.config.hints import cure_for
from repertory.errors import InputError
from repertory.system.text import shortened

Lines = dict[str, int]
"""The line of each dotted key, from 1."""

_MAX_BYTES = 2**20
_TAG = "tag:yaml.org,2002:"
_IN_ARGUMENT = re.compile(r"\.kwargs\..")
_SWITCH = re.compile(r"yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF")
_SERIAL_NUMBER = re.compile(r"0\d*[89]\d*")
_LONG_TOML_KEY = re.compile(
    rf"""(?m)(?:^|[{{,])[ \t\[]*+(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')\s*+\.\s*+){{{MAX_DEPTH}}}"""
)
_TOML_HEAD_CHARACTERS, _TOML_HEAD_LINES = 10_000, 200


class _ConfigDumper(yaml.SafeDumper):
    """Writes what YAML 1.1 and 1.2 read alike, by quoting all text that starts as a number does."""


_ConfigDumper.add_implicit_resolver(
    f"{_TAG}float", re.compile(r"[-+.]*[\d_]"), list("-+.0123456789")
)


def read_file(path: Path) -> tuple[dict[str, Any], Lines]:
    """The file's values, and the lines of their keys."""
    readers = {".yaml": _read_yaml, ".yml": _read_yaml, ".toml": _read_toml, ".json": _read_json}
    reader = readers.get(path.suffix.lower())
    if reader is None:
        cure = f"Did you mean --env {path}:NAME?" if path.suffix == ".py" else "Rename it."
        raise InputError(f"{path}: a config's name must end in .yaml, .toml or .json. {cure}")
    text = _decode(path)
    values, lines = copy.deepcopy(_parsed(reader, text, str(path))) if text.strip() else (None, {})
    if not isinstance(values, dict):
        raise InputError(f"{path} holds no keys. The least it needs is env.id.")
    return values, lines


def read_value(text: str, source: str, key: str = "") -> Any:
    """One key's value from the command line, which is read as YAML."""
    return _read_yaml(text, source, f"{key}.")[0]


def to_yaml(values: dict[str, Any]) -> str:
    text = yaml.dump(values, Dumper=_ConfigDumper, sort_keys=False, allow_unicode=True)
    if text.replace("\n", "").isprintable():
        return text
    # Unless they are escaped, Unicode's other spaces and line breaks do not read back the same.
    return yaml.dump(values, Dumper=_ConfigDumper, sort_keys=False)


@functools.lru_cache(maxsize=64)
def _parsed(
    reader: Callable[[str, str], tuple[Any, Lines]], text: str, source: str
) -> tuple[Any, Lines]:
    """A command reads a run's config several times, and ruamel.yaml is slow."""
    return reader(text, source)


def _decode(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > _MAX_BYTES:
        raise InputError(f"{path} is larger than the 1 MiB that a config may have.")
    try:
        text = re.sub(r"\r\n?", "\n", data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8. Save it as UTF-8.") from None
    # Text that was copied from a web page has them, and YAML would take them for part of a word.
    if found := re.search(r"(?m)^ *(?:[\w.\"]+ *[:=])?\xa0", text):
        line = _line(text, found.start())
        raise InputError(f"{path}, line {line}: this has a no-break space. Type a plain one.")
    return text


def _read_yaml(text: str, source: str, prefix: str = "") -> tuple[Any, Lines]:
    parser = _yaml_parser()
    try:
        root = parser.compose(text)
        if root is None:
            return None, {}
        lines = _walk(root, source, prefix)
        return parser.constructor.construct_document(root), lines
    except MaxDepthExceededError:
        raise too_deep(source) from None
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, [error.context, error.problem]))
        raise _invalid("YAML", text, source, line, problem) from None
    except ReaderError as error:
        problem = f"it has the character {chr(error.character)!a}, which must be removed"
        raise _invalid("YAML", text, source, _line(text, error.position), problem) from None
    except (ArithmeticError, AssertionError, LookupError, ValueError) as error:  # `!!bool maybe`
        raise InputError(
            f"{source}: not valid YAML: a value is not of the kind that it is written as "
            f"({shortened(str(error), 200)}). If it is text, quote it."
        ) from None


def _yaml_parser() -> YAML:
    parser = YAML(typ="safe", pure=True)
    parser.max_depth = MAX_DEPTH + 1
    return parser


def _walk(root: Node, source: str, under: str = "") -> Lines:
    """Checks a document's size and keys before any value is made, and notes the keys' lines."""
    lines: Lines = {}
    limit = SizeLimit(source)

    def visit(node: Node, prefix: str, depth: int) -> None:
        limit.take(depth, len(prefix) + len(node.value))
        if isinstance(node, SequenceNode):
            for index, item in enumerate(node.value):
                lines[f"{prefix}{index}"] = item.start_mark.line + 1
                visit(item, f"{prefix}{index}.", depth + 1)
        elif isinstance(node, MappingNode):
            for name, value in node.value:
                key, line = _key(name, prefix, source), name.start_mark.line + 1
                if key in lines:
                    raise InputError(
                        f"{source}, line {line}: {shortened(key, 200)} is already set on line "
                        f"{lines[key]}. Keep one."
                    )
                lines[key] = line
                visit(value, f"{key}.", depth + 1)
        elif isinstance(node, ScalarNode):
            _settle_type(node, source)

    visit(root, under, 0)
    return lines


def _key(name: Node, prefix: str, source: str) -> str:
    """The dotted key for a name in a mapping. Only within an argument may that be a number."""
    kinds = ("str", "merge", "int") if _IN_ARGUMENT.search(prefix) else ("str", "merge")
    key = f"{prefix}..."
    if isinstance(name, ScalarNode):
        _settle_type(name, source)
        key = prefix + name.value
    if not isinstance(name, ScalarNode) or str(name.tag).removeprefix(_TAG) not in kinds:
        place = f"{source}, line {name.start_mark.line + 1}"
        raise InputError(f"{place}: the key {shortened(key, 200)} must be text. Quote it.")
    return key


def _settle_type(node: ScalarNode, source: str) -> None:
    """Reads `no` and `off` as false, since as text they are true, and a date or `089` as text."""
    kind = str(node.tag).removeprefix(_TAG)
    if kind in ("int", "float") and len(node.value) > MAX_DIGITS:
        raise too_long(f"{source}, line {node.start_mark.line + 1}")
    if node.style or node.ctag.handle:  # It is quoted, or has a tag such as !!str.
        return
    if _SWITCH.fullmatch(node.value):
        node.tag = f"{_TAG}bool"
    elif kind == "timestamp" or _SERIAL_NUMBER.fullmatch(node.value):
        node.tag = f"{_TAG}str"


def _read_toml(text: str, source: str) -> tuple[Any, Lines]:
    if _LONG_TOML_KEY.search(text):  # tomllib's memory grows with the square of its parts.
        raise too_deep(source)
    try:
        values = _bounded(tomllib.loads, text, source)
    except tomllib.TOMLDecodeError as error:
        found = re.search(r"at line (\d+), column \d+\)$", str(error))
        line = int(found[1]) if found else _line(text, len(text.rstrip()))
        raise _invalid("TOML", text, source, line, str(error)) from None
    return values, _toml_lines(text)


def _toml_lines(text: str) -> Lines:
    """tomllib keeps no positions, so the file's head is parsed with one more line at a time."""
    rows = text[:_TOML_HEAD_CHARACTERS].split("\n")[:_TOML_HEAD_LINES]
    lines: Lines = {}
    start = 1
    for end in range(1, len(rows) + 1):
        with suppress(tomllib.TOMLDecodeError):  # A value goes on in the next line.
            keys = dotted_keys(tomllib.loads("\n".join(rows[:end])))
            lines = dict.fromkeys(keys, start) | lines
            start = end + 1
    return lines


def dotted_keys(values: Any, prefix: str = "") -> list[str]:
    """Every key in nested mappings, also one that holds further keys."""
    keys = []
    if isinstance(values, dict):
        for name, value in values.items():
            keys += [f"{prefix}{name}", *dotted_keys(value, f"{prefix}{name}.")]
    return keys


def _read_json(text: str, source: str) -> tuple[Any, Lines]:
    try:
        values = _bounded(json.loads, text, source)
    except json.JSONDecodeError as error:
        raise _invalid("JSON", text, source, error.lineno, error.msg) from None
    try:
        return values, _walk(_yaml_parser().compose(text), source)
    except YAMLError:  # JSON is YAML, except for some control characters and very long keys.
        return values, {}


def _bounded(parse: Callable[[str], Any], text: str, source: str) -> Any:
    """Python's own limits on nesting and digits can strike before ours are checked."""
    try:
        values = parse(text)
    except (tomllib.TOMLDecodeError, json.JSONDecodeError):
        raise
    except RecursionError:
        raise too_deep(source) from None
    except ValueError:
        raise too_long(source) from None
    check_bounds(values, source)
    return values


def _line(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _invalid(kind: str, text: str, source: str, line: int, problem: str) -> InputError:
    return InputError(
        f"{source}, line {line}: not valid {kind}: {shortened(problem, 300)}."
        f"{cure_for(kind, text, line)}"
    )
