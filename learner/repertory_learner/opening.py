"""Makes a new run's folder, or takes up an existing one."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from repertory.config.draft import Draft
from repertory.config.schema import Config
from repertory.errors import InputError
from repertory.planning.preflight import prepare
from repertory.planning.resolve import checked_algorithm
from repertory.runs.budget import continuation
from repertory.runs.folder import RunFolder

log = logging.getLogger(__name__)


def open_folder(
    draft: Draft,
    out: Path | None,
    resume: bool,
    has_source: bool,
    check: Callable[[Config], None],
    cleanup: ExitStack,
) -> RunFolder | None:
    """It stays locked until `cleanup` ends. None if its run has finished."""
    if resume and out is None:
        raise InputError("--resume needs --out, to name the run.")
    if resume and out and (RunFolder(out).exists() or not has_source):
        folder = take_folder(RunFolder.existing(out), cleanup)
        if has_source and not folder.config.exists():  # It was killed while it made the folder.
            check(draft.config)
            prepare(draft).settle(folder)
        else:
            changes = _changes(draft, folder) if has_source else draft
            if (continued := continuation(folder, changes)) is None:
                log.info("The run in %s has finished. Give a larger total with --steps.", out)
                return None
            check(continued.config)
            prepare(continued, folder).settle(folder)
        return folder
    vacant, config = RunFolder.vacant(out) if out else None, draft.config
    check(config)
    prepared = prepare(draft)
    folder = vacant or RunFolder.unnamed(config.env.id, config.algo.name)
    folder.create()
    prepared.settle(take_folder(folder, cleanup))
    return folder


def take_folder(folder: RunFolder, cleanup: ExitStack) -> RunFolder:
    cleanup.enter_context(folder.lock("learner"))
    folder.announce("")  # With the lock held, the last start's address would pass for ours.
    return folder


def _changes(draft: Draft, folder: RunFolder) -> Draft:
    """Nothing, if the same command is merely run again, as it is when a pod restarts."""
    saved = Draft.read(folder.config)
    before = _resolved(saved)
    saved.absorb(draft)
    return Draft() if _resolved(saved) == before else draft


def _resolved(draft: Draft) -> dict[str, object]:
    """With an algorithm's own keys as it reads them, so that `1e-3` equals 0.001."""
    return draft.config.model_dump() | {"algo": checked_algorithm(draft)[1].model_dump()}
