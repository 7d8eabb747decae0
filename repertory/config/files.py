"""Reads YAML, TOML and JSON into plain values, noting the line on which each key stands."""

import codecs
import json
import re
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from repertory.config.bounds import (
    MAX_DEPTH,
    MAX_DIGITS,
    SizeLimit,
    check_bounds,
    too_deep,
    too_long,
)
from repertory.config.hints import cure_for
from repertory.config.key_lines import KeyLines
from repertory.errors import InputError
from repertory.system.text import shortened

_MAX_BYTES = 2**20
_IN_ARGUMENT = re.compile(r"\.kwargs\..")


class _Loader(yaml.SafeLoader):
    """Reads `1e-4` as a number and a date as text, where YAML 1.1 does the opposite."""

    def __init__(self, text: str, source: str) -> None:
        super().__init__(text)
        self._limit = SizeLimit(source)
        self._depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Counts while it parses, which is slow enough to be worth ending early."""
        if index is not None or not isinstance(parent, yaml.MappingNode):  # A key is no value.
            self._limit.take(self._depth)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


class _Dumper(yaml.SafeDumper):
    """Quotes whatever text the loader would take for a number."""


def _as_text(loader: _Loader, node: Any) -> Any:
    return loader.construct_scalar(node)


for _kind in (_Loader, _Dumper):
    _kind.add_implicit_resolver(
        "tag:yaml.org,2002:float",
        re.compile(r"[-+]?(\d[\d_]*(\.\d*)?|\.\d+)[eE][-+]?\d+$"),
        list("-+0123456789."),
    )
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _as_text)


def read_file(path: Path) -> tuple[dict[str, Any], dict[str, int]]:
    """The file's values, and the line of each dotted key."""
    readers = {".yaml": _read_yaml, ".yml": _read_yaml, ".toml": _read_toml, ".json": _read_json}
    reader = readers.get(path.suffix.lower())
    if reader is None:
        cure = f"Did you mean --env {path}:NAME?" if path.suffix == ".py" else "Rename it."
        raise InputError(f"{path}: a config's name must end in .yaml, .toml or .json. {cure}")
    text = _decode(path)
    values, lines = reader(text, str(path)) if text.strip() else (None, {})
    if not isinstance(values, dict):
        raise InputError(f"{path} holds no keys. The least it needs is env.id.")
    return values, lines


def read_value(text: str, source: str, key: str = "") -> Any:
    """One key's value from the command line, which is read as YAML."""
    return _read_yaml(text, source, f"{key}.")[0]


def to_yaml(values: dict[str, Any]) -> str:
    text = yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
    if text.replace("\n", "").isprintable():
        return text
    # Unless they are escaped, Unicode's other spaces and line breaks do not read back the same.
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False)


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
    if "\0" in text:
        line = _line(text, text.index("\0"))
        raise InputError(f"{path}, line {line}: this has a NUL character. Save it as UTF-8.")
    # Text that was copied from a web page has them, and YAML would take them for part of a word.
    if found := re.search(r"(?m)^ *(?:[\w.\"]+ *[:=])?\xa0", text):
        line = _line(text, found.start())
        raise InputError(f"{path}, line {line}: this has a no-break space. Type a plain one.")
    return text


def _read_yaml(text: str, source: str, under: str = "") -> tuple[Any, dict[str, int]]:
    lines: dict[str, int] = {}
    limit = SizeLimit(source)

    def visit(node: yaml.Node, prefix: str, depth: int) -> None:
        limit.take(depth, len(prefix) + len(node.value))
        if isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                lines[f"{prefix}{index}"] = item.start_mark.line + 1
                visit(item, f"{prefix}{index}.", depth + 1)
        elif isinstance(node, yaml.MappingNode):
            for name, value in node.value:
                is_word = isinstance(name, yaml.ScalarNode)
                key, line = prefix + (name.value if is_word else "..."), name.start_mark.line + 1
                if key in lines:
                    raise _repeated(source, key, lines[key], line)
                kinds = ("str", "merge", *["int"] * bool(_IN_ARGUMENT.search(prefix)))
                if not is_word or name.tag.rpartition(":")[2] not in kinds:
                    raise InputError(
                        f"{source}, line {line}: the key {shortened(key, 200)} must be text. "
                        "Quote it."
                    )
                lines[key] = line
                visit(value, f"{key}.", depth + 1)
        elif node.tag.endswith((":int", ":float")) and len(node.value) > MAX_DIGITS:
            raise too_long(f"{source}, line {node.start_mark.line + 1}")

    try:
        loader = _Loader(text, source)
        if (root := loader.get_single_node()) is None:
            return None, lines
        visit(root, under, 0)
        return loader.construct_document(root), lines
    except RecursionError:
        raise too_deep(source) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, [error.context, error.problem]))
        raise _invalid("YAML", text, source, line, problem) from None
    except yaml.reader.ReaderError as error:
        problem = f"it has the character {chr(error.character)!a}, which must be removed"
        raise _invalid("YAML", text, source, _line(text, error.position), problem) from None
    except (ArithmeticError, LookupError, ValueError) as error:  # As from `!!bool maybe`.
        raise InputError(
            f"{source}: not valid YAML: a value is not of the kind that it is written as "
            f"({shortened(str(error), 200)}). If it is text, quote it."
        ) from None


def _read_toml(text: str, source: str) -> tuple[Any, dict[str, int]]:
    key_lines = KeyLines(text)
    if key_lines.most_dots > MAX_DEPTH:  # tomllib's memory grows with the square of them.
        raise too_deep(source)
    try:
        values = _bounded(tomllib.loads, text, source)
    except tomllib.TOMLDecodeError as error:
        found = re.search(r"at line (\d+), column \d+\)$", str(error))
        line = int(found[1]) if found else _line(text, len(text.rstrip()))
        raise _invalid("TOML", text, source, line, str(error)) from None
    return values, dict(key_lines.keys(values))


def _read_json(text: str, source: str) -> tuple[Any, dict[str, int]]:
    key_lines = KeyLines(text)

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for key, value in pairs:
            if key in values:
                found = key_lines.lines_of(key) or [1]
                raise _repeated(source, key, found[0], found[-1])
            values[key] = value
        return values

    try:
        values = _bounded(partial(json.loads, object_pairs_hook=mapping), text, source)
    except json.JSONDecodeError as error:
        raise _invalid("JSON", text, source, error.lineno, error.msg) from None
    return values, dict(key_lines.keys(values))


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


def _repeated(source: str, key: str, first: int, again: int) -> InputError:
    return InputError(
        f"{source}, line {again}: {shortened(key, 200)} is already set on line {first}. Keep one."
    )
