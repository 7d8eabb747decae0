"""Finds the task on which a stored policy is to be scored, and says how it has changed."""

import json
from collections.abc import Iterator
from pathlib import Path

from repertory.config.draft import Draft
from repertory.config.kept_code import has_changed, runs_from_copy, with_kept_environment
from repertory.config.references import places
from repertory.config.schema import Config
from repertory.runs.folder import RunFolder
from repertory.runs.history import other_versions
from repertory.runs.trusted import require_trusted_run, trusted_checkpoint


def stored_task(folder: RunFolder | None, checkpoint: Path, trust_code: bool) -> Config:
    """Returns the run's config, which a resume may have changed, or else the checkpoint's."""
    if folder:
        require_trusted_run(folder, trust_code)
        return folder.draft().config
    saved = trusted_checkpoint(checkpoint, None, trust_code, plays=True)
    return Draft(with_kept_environment(json.loads(saved.config))).config


def differences(task: Config, trained: Config, folder: RunFolder | None) -> Iterator[str]:
    """Describes how today's code and packages differ from those a checkpoint was `trained` with."""
    values = task.model_dump(mode="json") | {"code": trained.code.model_dump()}
    modules = [place.module for place in places(values, "environment")]
    is_same_env = task.env.id.rpartition(":")[2] == trained.env.id.rpartition(":")[2]
    if runs_from_copy(task.model_dump(mode="json"), "environment"):
        yield "The environment's file is missing, so the run's own copy of it is played."
    elif is_same_env and has_changed(values, "environment"):
        yield (
            f"The code of {', '.join(modules)} differs from what this checkpoint was trained on. "
            "Today's is played, and the run's code/ has the other."
        )
    if folder and (versions := other_versions(folder.path, modules)):
        yield f"The run was trained with {', '.join(versions)}."
