"""Makes every request to stop arrive as a KeyboardInterrupt."""

import math
import signal
import time

from repertory.system.signals import defaults_after_fork


def interrupt_on_signals() -> None:
    last = -math.inf

    def interrupt(*_: object) -> None:
        nonlocal last
        # `timeout` and a closing terminal signal twice, which must not cut the saving short.
        if time.monotonic() - last > 1:
            last = time.monotonic()
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # As by nohup.
            signal.signal(number, interrupt)
    defaults_after_fork()
