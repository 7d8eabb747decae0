"""Tells an environment that fails now and then from one that cannot be trained on."""

import time
import traceback
from contextlib import suppress
from typing import Any

from repertory.envs.make.factory import EnvFactory
from repertory.envs.make.indices import CopyIndex
from repertory.errors import BadValue, Refusal, RepertoryError, RunError
from repertory.system.text import one_line, printable
from repertory.system.user_code import shown_traceback

SECOND_COPY = (
    "If only one copy can exist, as with a licence, set env.single_instance. If each needs a port "
    "or a folder of its own, choose that by a `copy_index` argument."
)

_MAX_IN_A_ROW = 10
_FORGIVEN_AFTER_STEPS = 1_000
_REMAKE_SECONDS = 0.2


class Faults:
    """Makes a group's copies, notes their faults, and gives up on one that gets nowhere."""

    def __init__(self, factory: EnvFactory, first_index: int) -> None:
        self.factory = factory
        self.first_index = first_index
        self.lines: list[str] = []
        self.streaks: dict[int, int] = {}
        """Faults since a copy last finished an episode. Whoever steps the copy clears its entry."""
        self.bystanders: set[int] = set()
        """The copies of a vector environment that were rebuilt only for another's fault."""
        self.envs: dict[int, Any] = {}
        """The environments that it has made and not yet closed, by their first copy."""
        self._claims: dict[int, list[CopyIndex]] = {}

    def note(self, copy: int, step: int, error: Exception) -> None:
        """Counts a fault, and raises at too many. `step` is within the episode, 0 at a reset."""
        if isinstance(error, Refusal):
            raise error
        is_expected = step > 1 and self.factory.config.failure_reward is not None
        is_forgiven = is_expected or step >= _FORGIVEN_AFTER_STEPS
        streak = 1 if is_forgiven else self.streaks.get(copy, 0) + 1
        self.streaks[copy] = streak
        moment = f"at step {step} of an episode" if step else "before its first step"
        place = f"{self.factory.config.id} failed {moment} (copy {self.first_index + copy})"
        ours = isinstance(error, BadValue | RepertoryError)
        if streak >= _MAX_IN_A_ROW:
            detail = printable(str(error)) if ours else shown_traceback(error)
            is_another = not step and self.first_index + copy and SECOND_COPY not in detail
            cure = f"\n{SECOND_COPY}" if is_another else ""
            raise RunError(f"{place}, {streak} times in a row:\n{detail}{cure}") from None
        cause = str(error).rpartition("\n")[2] if ours else _summary(error)
        self.lines.append(one_line(f"{place}: {' '.join(cause.split())[:300]}"))

    def make(self, copy: int, count: int) -> Any:
        """Makes or replaces a copy. It tries again on failure, as when a port is still taken."""
        self._close(copy)
        self._claims[copy] = self.factory.claim(self.first_index + copy, count)
        while True:
            try:
                self.envs[copy] = self.factory.make(self.first_index + copy, count)
                return self.envs[copy]
            except RunError as error:
                self.note(copy, 0, error)
                time.sleep(_REMAKE_SECONDS)

    def close(self) -> None:
        """Closes every copy, and frees their indices for other processes to take."""
        for copy in sorted(self.envs):
            self._close(copy)
        self._claims.clear()

    def drain(self) -> list[str]:
        lines, self.lines = self.lines, []
        return lines

    def _close(self, copy: int) -> None:
        if copy in self.envs:
            with suppress(Exception):
                self.envs.pop(copy).close()


def _summary(error: Exception) -> str:
    """Returns the error's type and text, even if its own `__str__` fails."""
    return f"{type(error).__name__}: {traceback.TracebackException(type(error), error, None)}"
