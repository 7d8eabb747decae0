"""Keeps the user's code as a run was trained with it, and leads a config's references to that.

A config's `code` names each copy by its digest. A run's folder has the copies in `code/`, and they
are run from the user's cache, since a folder may be read-only or a temporary download.
"""

import copy
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from repertory.config.references import places
from repertory.config.schema import CODE_KEYS, CodeConfig, Group, KeptCode
from repertory.system.imports import code_files, is_installed, package_root, source_roots
from repertory.system.kept_modules import copies_folder, note_origin

Values = dict[str, Any]


def with_code(values: Values, groups: Iterable[Group]) -> Values:
    """The config with today's files as these groups' `code`, unless it runs from a kept copy."""
    code = dict(values.get("code", {}))
    for group in groups:
        if not runs_from_copy(values, group):
            found = _snapshot(values, group)
            code[group] = found and found.model_dump()
            if found:
                with suppress(OSError):  # A container may have no cache.
                    _copy(Path(found.root), found, copies_folder() / _name(group, found))
    return values | {"code": code}


def has_changed(values: Values, group: Group) -> bool:
    """Whether the files that it names differ from those that it has kept."""
    kept = _kept(values, group)
    today = kept and _snapshot(values, group)
    return kept is not None and (today is None or today.digest != kept.digest)


def is_as_kept(values: Values, groups: Iterable[Group]) -> bool:
    """Whether all that these would run is what it has kept. Edited networks give way to that."""
    named = [group for group in groups if any(places(values, group))]
    is_edited = "environment" in named and has_changed(values, "environment")
    return all(_kept(values, group) for group in named) and not is_edited


def runs_from_copy(values: Values, group: Group) -> bool:
    if (kept := _kept(values, group)) is None:
        return False
    named = [place.module for place in places(values, group)] + _import_path(values)
    return any(_original(path, group, kept) != path for path in named)


def with_kept_networks(values: Values, even_if_same: bool = False) -> Values:
    """The config, led to the kept copy of its networks' code if the user's files have changed.

    `even_if_same` is for a process that may have imported another version of the files.
    """
    if (kept := _kept(values, "networks")) is None:
        return values
    folder = copies_folder() / _name("networks", kept)
    if not folder.is_dir():
        return as_named(values, ["networks"])
    if not (even_if_same or has_changed(values, "networks")):
        return values
    note_origin(folder, kept.root)
    values = copy.deepcopy(values)
    for place in places(values, "networks"):
        if file := file_for(place.module, kept):
            place.lead_to(folder / file)
    return values


def with_kept_environment(values: Values) -> Values:
    """The config, led to the kept copy of each environment file that is no longer to be found."""
    if (kept := _kept(values, "environment")) is None:
        return values
    folder = copies_folder() / _name("environment", kept)
    if not folder.is_dir():
        return values
    values = copy.deepcopy(values)
    for place in places(values, "environment"):
        module, file = place.module, file_for(place.module, kept)
        if not file or _files_of([module], values) or is_installed(module):
            continue
        if module.endswith(".py"):
            place.lead_to(folder / file)
        else:
            depth = module.count(".") + (1 if file.endswith("__init__.py") else 0)
            root = (folder / file).parents[depth]
            values["env"]["import_path"] = [*_import_path(values), str(root)]
    return values


def as_named(values: Values, groups: Iterable[Group] = CODE_KEYS) -> Values:
    """The config with the paths that the user gave, in place of those of kept copies."""
    values = copy.deepcopy(values)
    for group in groups:
        if (kept := _kept(values, group)) and runs_from_copy(values, group):
            for place in places(values, group):
                place.lead_to(_original(place.module, group, kept))
            if folders := [_original(folder, group, kept) for folder in _import_path(values)]:
                values["env"]["import_path"] = list(dict.fromkeys(folders))
    return values


def portable(values: Values) -> Values:
    """The config without the folders of its networks' files, for comparing it with another."""
    values = copy.deepcopy(values)
    for place in places(values, "networks"):
        is_file = place.module.endswith(".py")
        place.lead_to(Path(place.module).stem if is_file else place.module.rpartition(".")[2])
    return values


def file_for(module: str, kept: KeptCode) -> str | None:
    """Which of the kept files a reference names."""
    dotted = module.replace(".", "/")
    ends = (f"/{dotted}.py", f"/{dotted}/__init__.py")
    if module.endswith(".py"):
        paths = (module, os.path.realpath(module))
        found = [file for file in kept.files if any(x.endswith(f"/{file}") for x in paths)]
        return max(found, key=len, default=None)
    return min((file for file in kept.files if f"/{file}".endswith(ends)), key=len, default=None)


def save_code(values: Values, into: Path) -> None:
    """Puts the config's copies into a run's `code/`."""
    for group in CODE_KEYS:
        if kept := _kept(values, group):
            for source in (copies_folder() / _name(group, kept), Path(kept.root)):
                _copy(source, kept, into / _name(group, kept))


def unpack_code(values: Values, saved_in: Path) -> None:
    """Puts the config's copies from a run's `code/` into the cache."""
    for group in CODE_KEYS:
        if kept := _kept(values, group):
            with suppress(OSError):
                _copy(saved_in / _name(group, kept), kept, copies_folder() / _name(group, kept))


def _kept(values: Values, group: Group) -> KeptCode | None:
    try:
        kept: KeptCode | None = getattr(CodeConfig.model_validate(values.get("code", {})), group)
    except ValueError:  # Reading the config as a whole will say what is wrong with it.
        return None
    return kept


def _name(group: Group, kept: KeptCode) -> str:
    return f"{group}-{kept.digest}"


def _original(path: str, group: Group, kept: KeptCode) -> str:
    """The path from which a kept file was copied. Only this user's cache counts as a copy."""
    folder = copies_folder() / _name(group, kept)
    is_kept = Path(path).is_relative_to(folder)
    return str(kept.root / Path(path).relative_to(folder)) if is_kept else path


def _import_path(values: Values) -> list[str]:
    env = values.get("env")
    return list(env.get("import_path", [])) if isinstance(env, dict) else []


def _roots(modules: list[str], values: Values) -> list[Path]:
    return [Path(folder).resolve() for folder in [*_import_path(values), *source_roots(modules)]]


def _files_of(modules: list[str], values: Values) -> set[Path]:
    resolved = [os.path.realpath(x) if x.endswith(".py") else x for x in modules]
    return code_files(resolved, _roots(modules, values))


def _snapshot(values: Values, group: Group) -> KeptCode | None:
    modules = [place.module for place in places(values, group)]
    if not (files := _files_of(modules, values)):
        return None
    # A package without an __init__.py is imported from further up than it seems.
    dotted = [module for module in modules if not module.endswith(".py")]
    tops = [root for root in _roots(modules, values) if code_files(dotted, [root])]
    root = Path(os.path.commonpath([*tops, *map(package_root, files)]))
    names = sorted(file.relative_to(root).as_posix() for file in files)
    digest = _digest(root, names)
    return KeptCode(digest=digest, root=str(root), files=names) if digest else None


def _digest(root: Path, names: list[str]) -> str | None:
    """A hash of the files, whatever their line endings, or None if one is missing."""
    whole = hashlib.sha256()
    for name in names:
        if not os.path.isfile(root / name):  # noqa: PTH113 (Path.is_file raises on a long name.)
            return None
        content = (root / name).read_bytes().replace(b"\r\n", b"\n")
        whole.update(repr((name, content)).encode())
    return whole.hexdigest()[:32]


def _copy(source: Path, kept: KeptCode, target: Path) -> None:
    """Copies all of the files or none, and only if they are the very ones that were kept."""
    if target.exists() or _digest(source, kept.files) != kept.digest:
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as scratch:
        for name in kept.files:
            (file := Path(scratch, "copy", name)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / name, file)
        with suppress(OSError):  # Another process was quicker.
            Path(scratch, "copy").rename(target)
