"""The page of public Python names, with their signatures and docstrings."""

import pkgutil
from collections.abc import Iterator

import griffe
from griffe import ParameterKind

from tools.reference import source
from tools.reference.page import Page, code, fenced, one_line, prose

_INTRODUCTION = """\
These names are the public API, and all other modules are internal.
`repertory` trains and loads policies, `repertory.client` calls the gRPC services, and
`repertory.extend` has the parts from which algorithms and transforms are made."""
_MODULES = ("repertory", "repertory.client", "repertory.extend")
_NOT_MADE_BY_USERS = ("RunHandle", "TrainedPolicy", "Table")
_WIDTH = 80
_STARS = {ParameterKind.var_positional: "*", ParameterKind.var_keyword: "**"}


def page() -> Page:
    page = Page("Python API", _INTRODUCTION)
    first_names: dict[str, str] = {}
    for module in _MODULES:
        page.add(f"## `{module}`")
        for name in map(str, source.find(module).exports):
            definition = source.find(f"{module}.{name}")
            if definition.path not in first_names:
                first_names[definition.path] = name
                _add(page, name, definition)
            else:
                page.add(f"It also exports [`{name}`](#{name.lower()}).")
    return page


def _add(page: Page, name: str, definition: griffe.Object) -> None:
    page.add(f"### `{name}`", fenced(_declaration(name, definition), "python"))
    page.add(page.described(name, source.docstring(definition)))
    if name == "Config":
        page.add("Its fields are the [config keys](keys.md).")
    elif definition.is_class:
        page.add("\n".join(_members(definition)))


def _declaration(name: str, definition: griffe.Object) -> str:
    if definition.is_function:
        return _wrapped(name, _parameters(definition), _returns(definition))
    if not definition.is_class:
        return f"{name} = {definition.value}"
    bases = ", ".join(map(str, definition.bases))
    lines = [f"class {name}({bases})" if bases else f"class {name}"]
    if "dataclass" in definition.labels:
        lines.insert(0, "@dataclass")
    elif "__init__" in definition.members and name not in _NOT_MADE_BY_USERS:
        lines.append(_wrapped(name, _parameters(definition["__init__"]), ""))
    return "\n".join(lines)


def _members(owner: griffe.Class) -> Iterator[str]:
    for name, member in owner.members.items():
        if name.startswith("_") or member.is_alias or name == "model_config":
            continue
        description = source.member_docstring(owner, name)
        if member.is_function:
            is_of_class = member.labels & {"classmethod", "staticmethod"}
            called = f"{owner.name}.{name}" if is_of_class else name
            text = f"{called}({', '.join(_parameters(member))}){_returns(member)}"
        elif "Enum" in map(str, owner.bases):
            text = name
        elif _is_set_in_constructor(member):
            if not description:
                continue
            text = name
        else:
            text = _assignment(name, member.annotation, member.value)
        sentences = f"<br>{prose(one_line(description))}" if description else ""
        yield f"- {code(text)}{sentences}"


def _is_set_in_constructor(member: griffe.Attribute) -> bool:
    constructor = member.parent.members.get("__init__")
    return bool(constructor) and constructor.lineno < member.lineno <= constructor.endlineno


def _parameters(function: griffe.Function) -> list[str]:
    written, has_star = [], False
    for parameter in function.parameters:
        if parameter.name in ("self", "cls"):
            continue
        if parameter.kind is ParameterKind.keyword_only and not has_star:
            written.append("*")
        has_star = parameter.kind in (ParameterKind.keyword_only, ParameterKind.var_positional)
        stars = _STARS.get(parameter.kind, "")
        default = None if stars else parameter.default
        written.append(_assignment(stars + parameter.name, parameter.annotation, default))
    return written


def _assignment(name: str, annotation: object, default: object) -> str:
    declared = f"{name}: {annotation}" if annotation else name
    return declared if default is None else f"{declared} = {_default(default)}"


def _default(expression: object) -> object:
    """A reader cannot look up an internal constant, so its value is shown."""
    if isinstance(expression, griffe.ExprName) and expression.name.isupper():
        return repr(pkgutil.resolve_name(expression.canonical_path))
    if str(expression).startswith("field("):
        return "..."
    return expression


def _returns(function: griffe.Function) -> str:
    return f" -> {function.returns}" if function.returns else ""


def _wrapped(name: str, parameters: list[str], returns: str) -> str:
    line = f"{name}({', '.join(parameters)}){returns}"
    if len(line) <= _WIDTH:
        return line
    return "\n".join([f"{name}(", *(f"    {each}," for each in parameters), f"){returns}"])
