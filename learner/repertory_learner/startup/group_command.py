"""The command `repertory-learners N ...`: a group of learners on one machine.

torchrun exits with 1 whatever has happened. This tells a failed run from a learner that died.
"""

import os
import signal
import subprocess
import sys
import time

from repertory.errors import EXIT_INTERRUPTED, EXIT_PEER_LOST, InputError, RunError
from repertory.transport.addresses import split_address
from repertory.transport.rpc import free_address

_LAST_WORDS_SECONDS = 30.0


def main() -> None:
    count, *arguments = sys.argv[1:] or [""]
    if not count.isdecimal() or int(count) < 1:
        print("Usage: repertory-learners N [what repertory-learner takes]", file=sys.stderr)
        sys.exit(InputError.exit_status)
    host, port = split_address(free_address())
    shared = {"WORLD_SIZE": count, "MASTER_ADDR": host, "MASTER_PORT": str(port)}
    learners = [
        subprocess.Popen(
            [sys.executable, "-P", "-m", "repertory_learner", *arguments],
            env=os.environ | shared | {"TORCHELASTIC_RUN_ID": "none", "RANK": r, "LOCAL_RANK": r},
        )
        for r in map(str, range(int(count)))
    ]
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: learners[0].terminate())  # It dismisses the others.
    sys.exit(_outcome(learners))


def _outcome(learners: list[subprocess.Popen[bytes]]) -> int:
    first = learners[0]
    while first.poll() is None and not any(each.poll() for each in learners):
        time.sleep(0.1)
    deadline = time.monotonic() + _LAST_WORDS_SECONDS
    while first.poll() is None and time.monotonic() < deadline:
        time.sleep(0.1)
    statuses = [each.poll() for each in learners]
    for each in learners:
        each.kill()
        each.wait()
    if InputError.exit_status in statuses:
        return InputError.exit_status
    if statuses[0] == -signal.SIGTERM:  # Before it had anything to save.
        return EXIT_INTERRUPTED
    is_own_word = statuses[0] in (0, RunError.exit_status, EXIT_INTERRUPTED)
    return first.returncode if is_own_word else EXIT_PEER_LOST
