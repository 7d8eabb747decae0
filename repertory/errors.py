"""The ways in which a command fails, and the exit statuses that go with them."""

import difflib
import traceback
from collections.abc import Iterable
from pathlib import Path

EXIT_INTERRUPTED = 130
EXIT_PEER_LOST = 75

_OUR_FOLDER = str(Path(__file__).parent) + "/"


class RepertoryError(Exception):
    """The base of Repertory's errors. Its message is complete, and needs no traceback."""

    exit_status = 1


class InputError(RepertoryError):
    """The input was refused. The message names the cause and the cure."""

    exit_status = 2


class Refusal(InputError):
    """An environment has a flaw that a new copy would have too, so none is made."""


class RunError(RepertoryError):
    """The run failed, or the user's own code did."""


class PeerLost(RepertoryError):
    """Another learner of the group has died. The run goes on when they are all started again."""

    exit_status = EXIT_PEER_LOST


class BadValue(Exception):
    """An environment returned something that must not be stored."""


def error_for(exit_status: int, message: str) -> RepertoryError:
    """Rebuilds an error that another process reported."""
    return InputError(message) if exit_status == InputError.exit_status else RunError(message)


def users_traceback(error: BaseException) -> str:
    """Formats an error in the user's code, without our frames or the import system's."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [
        frame
        for frame in report.stack
        if not frame.filename.startswith((_OUR_FOLDER, "<frozen"))
        and not frame.filename.endswith("importlib/__init__.py")
    ]
    return "".join(report.format()).rstrip()


def suggestion(word: str, choices: Iterable[str], prefix: str = "") -> str:
    """Proposes the choice that `word` is probably a misspelling of, or else lists them all."""
    by_lower_case = {choice.lower(): choice for choice in sorted(choices)}
    if close := difflib.get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean {prefix}{by_lower_case[close[0]]}?"
    return f"Choose from {', '.join(by_lower_case.values())}."
