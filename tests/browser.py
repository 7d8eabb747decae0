"""Opens a file in headless Chromium, which is driven through a pipe and can resolve no name."""

import itertools
import json
import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager

from tests.programs import program

_FLAGS = (
    "--headless",
    "--no-sandbox",  # It refuses to run as root otherwise.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
)
_PIPES = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
"""Chromium reads the DevTools protocol from descriptor 3, and answers on 4."""


class Tab:
    def __init__(self, process):
        self._process, self._numbers = process, itertools.count(1)
        self._session, self._unread, self._events = {}, b"", []
        target = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log"):
            self._call(f"{domain}.enable")

    def open(self, path):
        self._events.clear()
        self._call("Page.navigate", url=path.as_uri())
        while self.value("location.protocol + document.readyState") != "file:complete":
            pass

    def value(self, expression):
        answer = self._call("Runtime.evaluate", expression=expression, returnByValue=True)
        return answer["result"].get("value")

    def become_phone(self, width):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self._call("Emulation.setDeviceMetricsOverride", **size)

    @property
    def requested(self):
        return [event["request"]["url"] for event in self._all("Network.requestWillBeSent")]

    @property
    def complaints(self):
        """Such as of what a page's own policy has blocked."""
        return [event["entry"]["text"] for event in self._all("Log.entryAdded")]

    def _all(self, method):
        return [event["params"] for event in self._events if event.get("method") == method]

    def _call(self, method, **params):
        number = next(self._numbers)
        message = {"id": number, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (answer := self._receive()).get("id") != number:
            self._events.append(answer)
        assert "error" not in answer, answer
        return answer["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            more = self._process.stdout.read(2**16)
            assert more, "Chromium has ended."
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


@contextmanager
def browser():
    chromium = program("chromium")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = ["sh", "-c", _PIPES, "sh", chromium, *_FLAGS, f"--user-data-dir={profile}"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        with subprocess.Popen(command, **pipes, start_new_session=True) as process:
            try:
                yield Tab(process)
            finally:
                os.killpg(process.pid, signal.SIGKILL)
