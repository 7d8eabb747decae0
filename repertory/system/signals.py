"""Keeps our signal handlers from the processes that a user's environment forks."""

import functools
import os
import signal


@functools.cache
def defaults_after_fork() -> None:
    """Gives forked children the default handler for SIGTERM. With ours they would never end."""

    def in_child() -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        unblock()

    # It is held back meanwhile, or one that came at once would be lost with the handler.
    block = functools.partial(signal.pthread_sigmask, signal.SIG_BLOCK, [signal.SIGTERM])
    unblock = functools.partial(signal.pthread_sigmask, signal.SIG_UNBLOCK, [signal.SIGTERM])
    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=in_child)
