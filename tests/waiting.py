"""Waits for what other threads and processes do. The limit only keeps a failure from hanging."""

import time


def until(condition, ignoring=(), seconds=120):
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := condition():
                return result
        except ignoring:
            pass
        assert time.monotonic() < deadline, f"{condition} never held"
        time.sleep(0.02)
