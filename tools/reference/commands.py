"""The page of commands, with their arguments and flags."""

import inspect
from collections.abc import Callable
from typing import Any

import typer

from repertory.cli.app import app
from repertory_actor.__main__ import actor
from repertory_learner.__main__ import learner
from repertory_learner.startup import group_command
from repertory_replay.__main__ import replay
from tools.reference.page import Page, code, fenced, prose

_INTRODUCTION = """\
`repertory` runs everything on one machine. `repertory-replay`, `repertory-learner` and
`repertory-actor` are the services that it starts, which a cluster runs one by one.
A flag wins over the environment variable that stands in for it."""
_SERVICES = {"repertory-replay": replay, "repertory-learner": learner, "repertory-actor": actor}


def page() -> Page:
    page = Page("Commands", _INTRODUCTION)
    root = typer.main.get_command(app)
    commands = {f"repertory {name}": command for name, command in root.commands.items()}
    commands |= {name: _command(function) for name, function in _SERVICES.items()}
    page.add_table(("Command", "Does"), (_summary(*pair) for pair in commands.items()))
    _add(page, "repertory", root, "COMMAND")
    for name, command in commands.items():
        _add(page, name, command)
    page.add(
        "## `repertory-learners`",
        fenced("repertory-learners N [what repertory-learner takes]"),
        page.described("repertory-learners", inspect.getdoc(group_command)),
    )
    return page


def _command(function: Callable[..., None]) -> Any:
    service = typer.Typer(add_completion=False)
    service.command()(function)
    return typer.main.get_command(service)


def _summary(name: str, command: Any) -> tuple[str, str]:
    first_paragraph = (command.help or "").partition("\n\n")[0]
    return f"[`{name}`](#{name.replace(' ', '-')})", prose(first_paragraph)


def _add(page: Page, name: str, command: Any, *last_words: str) -> None:
    shown = [parameter for parameter in command.params if not parameter.hidden]
    usage = [name]
    for argument in filter(_is_argument, shown):
        usage.append(_written(argument) if argument.required else f"[{_written(argument)}]")
    if not all(map(_is_argument, shown)):
        usage.append("[FLAGS]")
    page.add(f"## `{name}`", fenced(" ".join([*usage, *last_words])))
    page.add(page.described(name, command.help))
    rows = [(code(_written(parameter)), _meaning(page, name, parameter)) for parameter in shown]
    page.add_table(("Argument or flag", "Meaning"), rows)


def _is_argument(parameter: Any) -> bool:
    return parameter.param_type_name == "argument"


def _written(parameter: Any) -> str:
    placeholder = parameter.metavar or parameter.name.upper()
    if _is_argument(parameter):
        return placeholder
    flags = ", ".join(parameter.opts + parameter.secondary_opts)
    return flags if parameter.is_flag else f"{flags} {placeholder}"


def _meaning(page: Page, command: str, parameter: Any) -> str:
    sentences = [page.described(f"{command} {_written(parameter)}", parameter.help)]
    if parameter.required and not _is_argument(parameter):
        sentences.append("Required.")
    elif parameter.default is not None and parameter.default is not False:
        sentences.append(f"Default: {code(parameter.default)}.")
    if parameter.envvar:
        sentences.append(f"Variable: {code(parameter.envvar)}.")
    return " ".join(sentences)
