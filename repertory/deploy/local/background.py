"""A run that trains in a thread, while the program that started it goes on."""

from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

from repertory.deploy.local.command import TrainCommand
from repertory.deploy.local.supervisor import Observer
from repertory.errors import RunError
from repertory.runs.results import Progress, Run

_POLL_SECONDS = 0.05


class RunHandle:
    """A run that trains in the background. As a context manager, it stops at the block's end."""

    def __init__(self, command: TrainCommand, observer: Observer) -> None:
        self.progress: Progress | None = None
        """The latest `Progress`, or None before the first."""
        self._command, self._on_progress = command, observer.on_progress
        thread = futures.ThreadPoolExecutor(1)
        self._training = thread.submit(command.run, replace(observer, on_progress=self._note))
        thread.shutdown(wait=False)
        # So that input is refused here.
        self._wait_until(lambda: bool(command.launch and command.launch.has_started))

    @property
    def is_running(self) -> bool:
        """Whether the run is still training."""
        return not self._training.done()

    def watch(self) -> Iterator[Progress]:
        """Yields each new `Progress` until the run ends, and then raises its error, if any."""
        seen = None

        def has_news() -> bool:
            return self.progress is not seen

        while self.is_running:
            self._wait_until(has_news)
            if self.progress is not None and has_news():
                seen = self.progress
                yield seen
        self.wait()

    def wait(self, timeout: float | None = None) -> Run:
        """Returns the `Run` when it has ended, or raises its error.

        After `timeout` seconds it raises TimeoutError, and the run goes on.
        """
        try:
            if futures.wait([self._training], timeout).not_done:
                raise TimeoutError(f"The run is still training after {timeout:g} s.")
        except KeyboardInterrupt:
            self._command.stop.set()
            futures.wait([self._training])
            raise
        return self._training.result()

    def stop(self) -> Run:
        """Saves and stops the run, and returns it. It is `interrupted` unless it had ended."""
        self._command.stop.set()
        return self.wait()

    def set_attributes(self, **values: Any) -> None:
        """Assigns attributes of every training copy of the environment, at its next reset.

        It raises InputError if the environment lacks one.
        """
        from repertory.client import Replay  # Loads NumPy, which a launcher does without.

        self._wait_until(lambda: self.progress is not None)
        if not (self.is_running and (launch := self._command.launch) and launch.folder):
            raise RunError("The run has ended.")
        with Replay(launch.folder.path) as replay:
            replay.set_attributes(**values)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        while self.is_running and not condition():
            with suppress(TimeoutError):
                self.wait(_POLL_SECONDS)
        if not self.is_running:
            self.wait()

    def _note(self, progress: Progress) -> None:
        self.progress = progress
        self._on_progress(progress)
