"""What a run's folder says of how it was made, without its secrets."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress

from repertory.cli.report.findings import Finding
from repertory.config.draft import Draft, flattened
from repertory.config.secrets import hidden, variables_in
from repertory.errors import InputError
from repertory.runs.history import first_given, stored_versions, stored_warnings
from repertory.runs.listing import StoredRun
from repertory.system import secret_store

_TASK = ("env.id", "algo.name", "seed")
_FOREMOST = ("repertory", "python", "torch", "numpy", "gymnasium", "pettingzoo")
_LEAST_SECRET = 6
"""A shorter value of a variable, such as a number, would be found in text that is not about it."""


def settings_of(findings: Sequence[Finding]) -> tuple[dict[str, str], dict[str, str]]:
    """Of runs that differ only in their seeds: those that the user has set, and the others."""
    run = findings[0].run
    given = [*_TASK, *(key for key, _ in flattened(first_given(run.folder.path)[0].values))]
    others = {key: _text(value) for key, value in run.config.items()}
    others["seed"] = ", ".join(_text(each.run.config.get("seed")) for each in findings)
    return {key: others.pop(key) for key in dict.fromkeys(given) if key in others}, others


def scenario(run: StoredRun, name: str) -> list[str]:
    """What it changes."""
    start = f"evaluation.scenarios.{name}."
    keys = (key for key in run.config if key.startswith(f"{start}env."))
    return [f"{key.removeprefix(start)}={_text(run.config[key])}" for key in keys]


def warnings_of(findings: Sequence[Finding]) -> dict[str, list[str]]:
    """Each warning, with the runs that it is about."""
    found: dict[str, list[str]] = {}
    for finding in findings:
        for text in dict.fromkeys(_warnings(finding)):
            found.setdefault(text, []).append(str(finding.run.folder.location))
    return found


def versions_of(findings: Sequence[Finding]) -> tuple[dict[str, str], dict[str, str]]:
    """Those that the runs were trained with: the foremost packages', and the others'."""
    each = [stored_versions(finding.run.folder.path) for finding in findings]
    names = dict.fromkeys(name for versions in each for name in versions)
    every = {x: ", ".join(dict.fromkeys(str(own[x]) for own in each if x in own)) for x in names}
    foremost = {name: every.pop(name) for name in _FOREMOST if name in every}
    return foremost, every


def assignments(keys: Draft) -> list[str]:
    return [f"{key}={_text(hidden(key, value))}" for key, value in flattened(keys.values)]


def secrets_in(configs: Sequence[Draft]) -> list[str]:
    """The values of their variables, which an error may repeat. The longest come first."""
    found = set()
    for name in variables_in([config.values for config in configs]):
        with suppress(InputError):
            found.add(str(secret_store.look_up(name)))
    return sorted((text for text in found if len(text) >= _LEAST_SECRET), key=len, reverse=True)


def _warnings(finding: Finding) -> Iterator[str]:
    summary = finding.run.folder.summary or {}
    if error := summary.get("error"):
        yield f"The run failed: {error}"
    yield from finding.problems
    if played := finding.played:
        yield from played.notes
        if played.faults:
            yield f"Episodes with a fault were tried twice. The last fault: {played.faults[-1]}"
    yield from stored_warnings(finding.run.folder.path)
    yield from map(str, summary.get("warnings", ()))
    if failed := summary.get("unpriced_failures"):
        yield f"While the run trained, the environment failed in {failed:,} episodes."


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
