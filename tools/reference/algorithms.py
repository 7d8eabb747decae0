"""The page of each algorithm's keys, and of the defaults that its runs get."""

import ast
from collections.abc import Iterator

from repertory import algorithms
from tools.reference import fields, plans
from tools.reference.keys import general_default
from tools.reference.page import Page, code

_INTRODUCTION = """\
Each algorithm has keys of its own under `algo`, and changes some defaults of the
[other keys](keys.md). The values here are those of a run that sets nothing else, on tasks with
these spaces. `mappo` and `maddpg` get a game of two such agents."""
_OTHER_RUNS = """\
Defaults also follow the budget, a recurrent network and other keys, so
`repertory check --explain` has the last word on your own run. A column marked *Classic* is with
`defaults: classic`, and is shown where that changes more than `precision`."""


def page() -> Page:
    page = Page("Algorithm keys and defaults", _INTRODUCTION)
    tasks = [(task.name, task.observation_in_words, task.actions_in_words) for task in plans.TASKS]
    page.add_table(("Task", "Observation", "Actions"), tasks)
    page.add(_OTHER_RUNS)
    for name in algorithms.NAMES:
        docstring = ast.get_docstring(ast.parse(algorithms.source_of(name))) or ""
        summary = docstring.partition("\n\n")[0]
        columns = _columns(name)
        page.add(f"## `{name}`", page.described(name, summary))
        page.add_table(("Key", "Type", "Default", "Meaning"), _own_keys(page, name, columns))
        page.add(f"The defaults of `{name}` that follow the task, or differ from the general ones:")
        page.add_table(("Key", *columns), _changed_keys(columns))
    return page


def _columns(name: str) -> dict[str, plans.Values]:
    current = plans.resolved(name)
    classic = {
        task: values
        for task, values in plans.resolved(name, "classic").items()
        if values | {"precision": current[task]["precision"]} != current[task]
    }
    return _joined(current, "") | _joined(classic, "Classic: ")


def _joined(by_task: dict[str, plans.Values], prefix: str) -> dict[str, plans.Values]:
    """Tasks with the same values share a column."""
    columns = {}
    for values in by_task.values():
        tasks = [task for task, others in by_task.items() if others == values]
        columns[prefix + ", ".join(tasks)] = values
    return columns


def _own_keys(page: Page, name: str, columns: dict[str, plans.Values]) -> Iterator[tuple[str, ...]]:
    settings = algorithms.find(name).settings
    for own, field in settings.model_fields.items():
        key = f"algo.{own}"
        if key in plans.GIVEN:
            continue
        values = {fields.value(column[key]) for column in columns.values()}
        default = values.pop() if len(values) == 1 else "by task"
        meaning = page.described(f"{name}: {key}", fields.meaning(settings, own))
        yield code(key), fields.type_of(field), default, meaning


def _changed_keys(columns: dict[str, plans.Values]) -> Iterator[tuple[str, ...]]:
    for key in next(iter(columns.values())):
        values = [column[key] for column in columns.values()]
        usual = values[0] if key.startswith("algo.") else general_default(key)
        if any(value != usual for value in values):
            yield code(key), *map(fields.value, values)
