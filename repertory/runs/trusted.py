"""Opens runs and checkpoints whose code is about to be run, if this user trusts that code."""

import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path

from repertory.config import trust
from repertory.config.draft import Draft
from repertory.config.kept_code import (
    Values,
    has_changed,
    is_as_kept,
    runs_from_copy,
    unpack_code,
    with_code,
    with_kept_networks,
)
from repertory.config.references import places
from repertory.config.relocation import relocations
from repertory.config.schema import CODE_KEYS, RANDOM
from repertory.errors import InputError
from repertory.runs.checkpoint import Checkpoint, checkpoint_path, metadata_of
from repertory.runs.fetching import checkpoint_files, fetched
from repertory.runs.folder import RunFolder
from repertory.system.home import cache_folder
from repertory.system.urls import Location

Stored = tuple[Values, str | None]
"""A config as it was written, and its spaces."""


def trusted_checkpoint(
    location: Location, name: str | None = None, trust_code: bool = False, plays: bool = False
) -> Checkpoint:
    """Loads a checkpoint whose code is trusted, with its networks' code as it was trained.

    With `plays`, its environment's code is going to be run too, and must be trusted as well.
    """
    with fetched(location, *checkpoint_files(name)) as path:
        file = checkpoint_path(path, name)
        saved = Checkpoint.load(file)
        stored, folder = _stored_in(file), RunFolder(file.absolute().parent.parent)
        assert stored is not None
        if trust_code:
            trust.trust(_claims(stored, file, plays=True))
            if path.is_dir():
                _trust_folder(folder)
        trust.require_trust(_claims(stored, file, plays), path)
        _unpack(stored, folder)
        return ready(saved, path)


def ready(saved: Checkpoint, source: object) -> Checkpoint:
    """Leads a trusted checkpoint's config to the networks that its weights belong to."""
    values = with_kept_networks(json.loads(saved.config), even_if_same=True)
    _require_networks(values, source)
    if not all(map(trust.is_trusted, trust.import_claims(values))):
        values["env"]["import_path"] = []
    return dataclasses.replace(saved, config=json.dumps(values))


def require_trusted_run(folder: RunFolder, trust_code: bool, given: Draft | None = None) -> None:
    """Refuses to play or train a run whose code is not trusted. A `given` config's is trusted."""
    if trust_code:
        _trust_folder(folder)
    if given:
        trust.trust(trust.all_claims(with_code(given.values, CODE_KEYS), None))
    own = Draft.read(folder.config).values, folder.spaces
    claims = [] if folder.was_trained_here else _claims(own, folder.config, plays=True)
    for stored in _checkpoints_in(folder):
        claims += _claims(stored, folder.checkpoint("latest"), plays=False)
        claims += trust.import_claims(stored[0])
    trust.require_trust(claims, folder.location)
    _unpack(own, folder)
    _require_networks(folder.draft().values, folder.location)


def trust_opponents(draft: Draft) -> None:
    """Trusts the checkpoints that a config names to play in its game."""
    agents = draft.config.agents
    for source in {*agents.frozen.values(), agents.opponent} - {RANDOM}:
        trusted_checkpoint(source, trust_code=True)


def _trust_folder(folder: RunFolder) -> None:
    if folder.config.exists():
        own = Draft.read(folder.config).values, folder.spaces
        trust.trust(_claims(own, folder.config, plays=True))
    for stored in _checkpoints_in(folder):
        trust.trust(_claims(stored, folder.checkpoint("latest"), plays=True))


def _claims(stored: Stored, file: Path, plays: bool) -> list[trust.Claim]:
    """Lists what must be trusted. Code beside a moved run is new, unless the run has kept it."""
    values, spaces = stored
    claims_of = trust.all_claims if plays else trust.policy_claims
    claims = claims_of(values, spaces)
    if changes := relocations(values, file):
        moved = Draft(values)
        moved.update(changes, str(file), None)
        if not is_as_kept(moved.values, CODE_KEYS if plays else ["networks"]):
            claims += claims_of(moved.values, spaces)
    return claims


def _checkpoints_in(folder: RunFolder) -> Iterator[Stored]:
    """Yields each config that a checkpoint has, once. A damaged checkpoint runs nothing."""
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
            f"{source} was trained with other code than {named} has now, and has no copy of that. "
            "Restore the file, or use the checkpoint within its run's folder, from whose code/ "
            f"it is unpacked to {cache_folder()}. If that is read-only, set REPERTORY_CACHE."
        )
