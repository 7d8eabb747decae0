"""Opens runs and checkpoints whose code is about to be run, if this user trusts that code."""

import dataclasses
import json
import os
from collections.abc import Iterator
from pathlib import Path

from repertory.config import trust
from repertory.config.draft import Draft
from repertory.config.kept_code import (
    Values,
    has_changed,
    runs_from_copy,
    unpack_code,
    with_code,
    with_kept_networks,
)
from repertory.config.references import KEYS, places
from repertory.config.schema import RANDOM
from repertory.errors import InputError
from repertory.runs.checkpoint import Checkpoint, checkpoint_path, metadata_of
from repertory.runs.fetching import checkpoint_files, fetched
from repertory.runs.folder import RunFolder
from repertory.system.urls import Location

Stored = tuple[Values, str | None]
"""A config as it was written, and its spaces."""


def trusted_checkpoint(
    location: Location, name: str | None = None, trust_code: bool = False, plays: bool = False
) -> Checkpoint:
    """As `load_checkpoint`, with its networks' code as it was trained.

    If it `plays`, its environment's code is going to be run too.
    """
    with fetched(location, *checkpoint_files(name)) as path:
        saved = Checkpoint.load(file := checkpoint_path(path, name))
        stored, folder = _stored_in(file), RunFolder(file.absolute().parent.parent)
        assert stored is not None
        if trust_code:
            trust.trust(trust.all_claims(*stored))
            if path.is_dir():
                _trust_folder(folder)
        trust.require_trust((trust.all_claims if plays else trust.policy_claims)(*stored), path)
        _unpack(stored, folder)
        return ready(saved, stored[0], path)


def ready(saved: Checkpoint, stored: Values, source: object) -> Checkpoint:
    """A trusted checkpoint, whose config leads to the networks that its weights belong to."""
    values = with_kept_networks(json.loads(saved.config), even_if_same=True)
    _require_networks(values, source)
    if not all(map(trust.is_trusted, trust.import_claims(stored))):
        values["env"]["import_path"] = []
    return dataclasses.replace(saved, config=json.dumps(values))


def require_trusted_run(folder: RunFolder, trust_code: bool, given: Draft | None = None) -> None:
    """Before its config is played or trained. `given` is one that the user has just named."""
    if trust_code:
        _trust_folder(folder)
    if given:
        trust.trust(trust.all_claims(with_code(given.values, KEYS), None))
    own = Draft.read(folder.config).values, folder.spaces
    is_own_folder = trust.is_trusted(folder.claim) and folder.config.stat().st_uid == os.getuid()
    claims = [] if is_own_folder else trust.all_claims(*own)  # Its owner may edit config.yaml.
    for stored in _checkpoints_in(folder):
        claims += [*trust.policy_claims(*stored), *trust.import_claims(stored[0])]
    trust.require_trust(claims, folder.location)
    _unpack(own, folder)
    _require_networks(folder.draft().values, folder.location)


def trust_opponents(draft: Draft) -> None:
    """The checkpoints that a config names to play in its game."""
    agents = draft.config.agents
    for source in {*agents.frozen.values(), agents.opponent} - {RANDOM}:
        trusted_checkpoint(source, trust_code=True)


def _trust_folder(folder: RunFolder) -> None:
    own = [(Draft.read(folder.config).values, folder.spaces)] if folder.config.exists() else []
    for stored in [*own, *_checkpoints_in(folder)]:
        trust.trust(trust.all_claims(*stored))


def _checkpoints_in(folder: RunFolder) -> Iterator[Stored]:
    """Those that differ. A damaged one cannot be loaded, and so runs nothing."""
    files = sorted(folder.checkpoint("latest").parent.glob("*.safetensors"))
    yield from {repr(stored): stored for stored in map(_stored_in, files) if stored}.values()


def _stored_in(file: Path) -> Stored | None:
    metadata = metadata_of(file)
    try:
        return dict(json.loads(metadata["config"])), metadata["spaces"]
    except (KeyError, TypeError, ValueError):
        return None


def _unpack(stored: Stored, folder: RunFolder) -> None:
    unpack_code(stored[0], folder.code)
    for guest in trust.guests_in(stored[1]):
        _unpack(guest, folder)


def _require_networks(values: Values, source: object) -> None:
    if has_changed(values, "networks") and not runs_from_copy(values, "networks"):
        named = ", ".join(place.module for place in places(values, "networks"))
        raise InputError(
            f"{source} was trained with other code than {named} has now, and its own copy is "
            "missing. Use it within its run's folder, which has that in code/, or restore the file."
        )
