"""A device's calls to the actor, all in the background: weights come in, and steps go out."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import grpc
from grpc import StatusCode

from repertory.client.onnx_policy import OnnxPolicy, updated
from repertory.client.spool import Session
from repertory.client.spooler import Spooler
from repertory.errors import RepertoryError, RunError
from repertory.transport.rpc import as_error
from repertory.v1 import acting_pb2 as pb
from repertory.v1.acting_pb2_grpc import ActingServiceStub

log = logging.getLogger(__name__)

_REQUEST_BYTES = 2**18
_PAUSE_SECONDS = 0.1
_IDLE_SECONDS = 1.0
_QUIET_SECONDS = 15.0
_KEPT_SECONDS = 10.0
"""Redis may lose its last seconds if it is killed, and the steps are then asked for again."""

_FINAL = (
    StatusCode.ABORTED,
    StatusCode.FAILED_PRECONDITION,
    StatusCode.INVALID_ARGUMENT,
    StatusCode.PERMISSION_DENIED,
    StatusCode.UNAUTHENTICATED,
    StatusCode.UNIMPLEMENTED,
)
"""A broken link can end a call with any of the others."""


@dataclass
class Upload:
    """How far a session has got."""

    session: Session
    is_ended: bool
    """It will have no more steps."""
    next: int = 0
    stored: int = 0
    is_done: bool = False
    deletable: deque[tuple[float, int]] = field(default_factory=deque)
    """From when on the steps before a number may go."""

    @property
    def backlog(self) -> int:
        taken = max(self.next, self.stored, self.session.oldest)
        return 0 if self.is_done else max(self.session.end - taken, 0)


class Link:
    def __init__(self, stub: ActingServiceStub, address: str, name: str) -> None:
        self.policy: OnnxPolicy | None = None
        self.run_id = ""
        self.is_over = False
        self.error: RepertoryError | None = None
        """What no further call can cure."""
        self.uploads: list[Upload] = []
        """The last is of the steps that are being made."""
        self._spooler: Spooler | None = None
        self._stub, self._address, self._name = stub, address, name
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []
        self._senders: list[threading.Thread] = []
        self._calls: set[Any] = set()
        self._answered_at, self._is_lost = time.monotonic(), False

    @property
    def is_ended(self) -> bool:
        return self.is_over or self.error is not None or self._stop.is_set()

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._answered_at

    def fetch_first_policy(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while self.policy is None and not self.is_ended:
            if (seconds := deadline - time.monotonic()) <= 0:
                raise RunError(
                    f"{self._address} has given no policy in {timeout:g} seconds. Check that its "
                    "run is training, or give Simulator a longer timeout."
                )
            self._fetch(seconds)
        if self.error:
            raise self.error

    def start(self, spooler: Spooler | None) -> None:
        self._spooler = spooler
        self._spawn(self._follow_policy)
        if spooler:
            # Side by side, so that the run hears of the present before it has all of the past.
            parts = self.uploads[-1:], self.uploads[:-1]
            self._senders = [self._spawn(self._send_all, part) for part in parts]
            self._spawn(self._tend_spool, spooler)

    def close(self, timeout: float) -> None:
        """Waits for up to `timeout` seconds until the run has every step."""
        deadline = time.monotonic() + timeout
        for upload in self.uploads:
            upload.is_ended = True
        try:
            while not all(upload.is_done or not upload.session.end for upload in self.uploads):
                is_sending = any(thread.is_alive() for thread in self._senders)
                if not is_sending or time.monotonic() >= deadline:
                    break
                time.sleep(_PAUSE_SECONDS / 5)
        finally:
            self._stop.set()
            for thread in self._threads:
                while thread.is_alive():
                    for call in list(self._calls):
                        call.cancel()
                    thread.join(_PAUSE_SECONDS)

    def _spawn(self, work: Callable[..., None], *arguments: Any) -> threading.Thread:
        def guarded() -> None:
            try:
                work(*arguments)
            except Exception as error:  # Else the device would go on as if all were well.
                log.exception("The link to %s has failed.", self._address)
                self.error = RunError(f"The link to {self._address} has failed: {error!r}")

        thread = threading.Thread(target=guarded, daemon=True)
        self._threads.append(thread)
        thread.start()
        return thread

    def _follow_policy(self) -> None:
        while not self.is_ended:
            self._fetch(None)
            self._stop.wait(_PAUSE_SECONDS)

    def _fetch(self, timeout: float | None) -> None:
        request = pb.GetPolicyRequest(
            run_id=self.run_id,
            session=self.uploads[-1].session.id if self.uploads else 0,
            name=self._name,
            backlog=sum(upload.backlog for upload in self.uploads),
            dropped_steps=self._spooler.dropped_steps if self._spooler else 0,
        )
        if policy := self.policy:
            request.graph_id, request.weights_version = policy.graph_id, policy.version
            request.checksums.update(policy.checksums)
            request.policy_age_seconds = time.monotonic() - policy.received_at
        if news := self._call(self._stub.GetPolicy, request, timeout):
            self.run_id = news.run_id
            if news.is_over:
                self.is_over = True
            else:
                self.policy = updated(policy, news)

    def _send_all(self, uploads: list[Upload]) -> None:
        for upload in uploads:
            # After the run's end, one more answer says what it has stored.
            while not (upload.is_done or self.error or self._stop.is_set()):
                was_over = self.is_over
                if not self._send(upload, _IDLE_SECONDS if was_over else None) or was_over:
                    self._stop.wait(_PAUSE_SECONDS)
                if was_over:
                    break

    def _send(self, upload: Upload, timeout: float | None) -> bool:
        """Returns whether more steps are waiting than one request could take."""
        session, is_ended = upload.session, upload.is_ended
        start, steps = session.read(upload.next, _REQUEST_BYTES)
        end = start + len(steps)
        is_behind = end < session.end
        request = pb.RecordRequest(
            run_id=self.run_id,
            session=session.id,
            start=start,
            steps=map(pb.DeviceStep.FromString, steps),
            oldest=start if start > upload.next else session.oldest,
            stored=upload.stored,
            is_last=is_ended and not is_behind,
        )
        if (answer := self._call(self._stub.Record, request, timeout)) is None:
            return False
        self.is_over |= answer.is_over
        upload.next, upload.stored = answer.next, max(upload.stored, answer.stored)
        upload.is_done = answer.is_done
        upload.deletable.append((time.monotonic() + _KEPT_SECONDS, answer.keep_from))
        return is_behind and answer.next != start

    def _call(self, method: Any, request: Any, timeout: float | None) -> Any:
        """Returns the answer, or None if there is none. Keepalive pings find a dead link."""
        call = method.future(request, timeout=timeout, wait_for_ready=True)
        self._calls.add(call)
        try:
            answer = call.result()
        except grpc.FutureCancelledError:
            return None
        except grpc.RpcError as error:
            if error.code() in _FINAL:
                self.error = as_error(error, self._address)
            self._stop.wait(_PAUSE_SECONDS)
            return None
        finally:
            self._calls.discard(call)
        self._answered_at = time.monotonic()
        return answer

    def _tend_spool(self, spooler: Spooler) -> None:
        while not self._stop.wait(_IDLE_SECONDS):
            for upload in self.uploads:
                session, deletable = upload.session, upload.deletable
                session.sync()
                while deletable and deletable[0][0] <= time.monotonic():
                    session.delete_before(deletable.popleft()[1])
                # Better to rely on the actor for old steps than to drop new ones.
                if spooler.is_crowded:
                    session.delete_before(upload.next)
            self._mention_silence()

    def _mention_silence(self) -> None:
        was_lost = self._is_lost
        self._is_lost = not self.is_ended and self.silent_seconds > _QUIET_SECONDS
        if self._is_lost and not was_lost:
            log.warning(
                "%s does not answer. Acting with the last weights, and spooling the steps.",
                self._address,
            )
        elif was_lost and not self._is_lost:
            log.warning("%s answers again.", self._address)
