"""Resizes each shard's Job of actors to the number that the shard wants, until the run is over.

A Job has no scale subresource, so a HorizontalPodAutoscaler cannot. It runs in a pod, as
`python -m repertory.deploy.k8s.scaler JOB:LEAST:MOST...`.
"""

import json
import logging
import os
import ssl
import sys
from collections import deque
from contextlib import closing
from http.client import HTTPException, HTTPSConnection
from pathlib import Path

from repertory.errors import EXIT_INTERRUPTED, RunError
from repertory.service import main as service
from repertory.transport.client_auth import ClientAuth
from repertory.transport.rpc import connect_shards
from repertory.v1.run_pb2 import OUTCOME_FAILED, OUTCOME_FINISHED

log = logging.getLogger("repertory.scaler")

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_POLL_SECONDS = 5.0
_READINGS_TO_GROW, _READINGS_TO_SHRINK = 4, 60


class Size:
    """A Job's size, which grows after 20 seconds of higher demand and shrinks after 5 minutes."""

    def __init__(self, least: int, most: int) -> None:
        self.actors: int | None = None
        self._least, self._most = least, most
        self._readings: deque[int] = deque(maxlen=_READINGS_TO_SHRINK)

    def after(self, connected: int, wanted: int) -> int:
        """Takes one more reading, and gives the number of actors to have."""
        readings = self._readings
        readings.append(self._bounded(wanted))
        now = self.actors or self._bounded(connected)
        if len(readings) >= _READINGS_TO_GROW:
            now = max(now, min(list(readings)[-_READINGS_TO_GROW:]))
        if len(readings) == _READINGS_TO_SHRINK:
            now = min(now, max(readings))
        return now

    def _bounded(self, actors: int) -> int:
        return min(max(actors, self._least), self._most)


def resize(job: str, actors: int) -> None:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    namespace, token = ((_ACCOUNT / name).read_text().strip() for name in ("namespace", "token"))
    trust = ssl.create_default_context(cafile=_ACCOUNT / "ca.crt")
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/merge-patch+json"}
    patch = json.dumps({"spec": {"parallelism": actors, "completions": actors}})
    with closing(HTTPSConnection(host, int(port), timeout=30, context=trust)) as server:
        server.request("PATCH", f"/apis/batch/v1/namespaces/{namespace}/jobs/{job}", patch, headers)
        if (response := server.getresponse()).status != 200:
            raise RunError(f"Cannot resize {job}: {response.read().decode()}")


def scale(jobs: list[str]) -> None:
    stop = service.stop_on_signals()
    shards = connect_shards(os.environ["REPERTORY_REPLAY"], ClientAuth.from_environment())
    sizes = {name: Size(int(a), int(b)) for name, a, b in (job.split(":") for job in jobs)}
    while not stop.wait(_POLL_SECONDS):
        try:
            statuses = [shard.status(_POLL_SECONDS) for shard in shards]
            if statuses[0].outcome in (OUTCOME_FINISHED, OUTCOME_FAILED):
                return
            for (job, size), status in zip(sizes.items(), statuses, strict=True):
                if not status.wanted_actors:
                    continue
                actors = size.after(len(status.actors), status.wanted_actors)
                if actors != size.actors:
                    resize(job, actors)
                    size.actors = actors
                    log.info("%s now has %d actors", job, actors)
        except (RunError, OSError, HTTPException) as error:
            log.warning("%s", error)
    sys.exit(EXIT_INTERRUPTED)


if __name__ == "__main__":
    service.run(scale)
