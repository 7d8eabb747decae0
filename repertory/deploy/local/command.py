"""`train` and `resume`: finds out which run is meant and what is left to do, and launches that."""

import threading
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from repertory.config.draft import Draft
from repertory.deploy.local.launcher import Launch, Resources
from repertory.deploy.local.supervisor import Observer
from repertory.errors import InputError
from repertory.runs.edits import changes_in, continuation
from repertory.runs.folder import RunFolder
from repertory.runs.mirror import working_folder
from repertory.runs.results import Run, run_in
from repertory.system.urls import Location, url_in

Start = Literal["new", "resumed", "either"]


class TrainCommand:
    def __init__(
        self,
        draft: Draft,
        out: Location | None,
        start: Start,
        resources: Resources,
        trust_code: bool = False,
        changeable: Collection[str] = (),
    ) -> None:
        """For a run that is `resumed`, the draft holds only the changes.

        With `either`, it may differ from the stored config in the budget and `changeable` keys.
        """
        if out is None and start != "new":
            raise InputError("--resume needs --out, to name the run.")
        if resources.host and out and url_in(out):
            raise InputError(
                "--host needs a folder that the other machines see, and --out is a URL."
            )
        self.stop = threading.Event()
        """Set it from any thread, and the run is saved as if interrupted."""
        self.launch: Launch | None = None
        """The launch, or None if the run had finished before."""
        self.result: Run | None = None
        """The run's outcome. It is set after an exception too, if the run was saved."""
        self._draft, self._out, self._start, self._resources = draft, out, start, resources
        self._trust_code, self._changeable = trust_code, changeable

    def run(self, observer: Observer) -> Run:
        with ExitStack() as cleanup:
            folder, draft = None, self._draft
            if self._trust_code and self._start != "resumed":
                from repertory.runs.trusted import trust_opponents  # Loads NumPy.

                trust_opponents(draft)
            if self._out is not None:
                working = working_folder(
                    self._out, self._start == "new", observer.on_warning, self.stop
                )
                folder, left = self._left_to_do(cleanup.enter_context(working))
                if left is None:
                    self.result = run_in(folder)
                    return self.result
                draft = left
            launch = self.launch = Launch(draft, folder, self._resources)
            try:
                launch.run(observer, self.stop)
            finally:
                if launch.has_started and launch.folder and launch.folder.summary:
                    self.result = run_in(launch.folder)
        assert self.result is not None
        return self.result

    def _left_to_do(self, path: Path) -> tuple[RunFolder, Draft | None]:
        if self._start == "new" or (self._start == "either" and not RunFolder(path).exists()):
            return RunFolder.vacant(path), self._draft
        from repertory.runs.trusted import require_trusted_run  # Loads NumPy.

        folder = RunFolder.existing(path)
        if self._start == "resumed":
            require_trusted_run(folder, self._trust_code)
            return folder, continuation(folder, self._draft)
        if not folder.config.exists():  # Killed while it was made.
            return folder, self._draft
        changes = changes_in(self._draft, folder, self._changeable)
        require_trusted_run(folder, self._trust_code, self._draft)
        return folder, continuation(folder, changes)
