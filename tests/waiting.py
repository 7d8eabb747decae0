"""Waits for what other threads and processes do. The limit only keeps a failure from hanging."""

import time

import psutil


def until(condition, ignoring=(), seconds=300):
    deadline, pause = time.monotonic() + seconds, 0.01
    while True:
        try:
            if result := condition():
                return result
        except ignoring:
            pass
        assert time.monotonic() < deadline, f"{condition} never held"
        time.sleep(pause := min(1.3 * pause, 0.1))  # Asking takes CPU from what is waited for.


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
