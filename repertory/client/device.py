"""Acts with the device's own copy of the policy, and spools the steps. Nothing here waits."""

import logging
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from repertory.client.checks import Checks
from repertory.client.controller import OwnController
from repertory.client.encoding import Arrays, Encoding
from repertory.client.link import Link, Upload
from repertory.client.onnx_policy import CONTROLLER, STREAM, Decision, OnnxPolicy
from repertory.client.spool import Session
from repertory.client.spooler import Spooler
from repertory.errors import InputError, RunError
from repertory.v1 import acting_pb2 as pb

log = logging.getLogger(__name__)


class Device:
    def __init__(
        self,
        link: Link,
        encoding: Encoding,
        controller: Callable[..., Any] | None,
        spool: Path | None,
        spool_bytes: int,
    ) -> None:
        """`link` has its first policy. Without a `spool`, no step is kept."""
        self._link, self._encoding, self._checks = link, encoding, Checks(encoding)
        self._controller = OwnController(controller) if controller else None
        if link.policy:
            self._check_controller(link.policy)
        self._spooler: Spooler | None = None
        self._is_in_episode = False
        self._stream = -1
        self._graph_id = 0
        self._state: Arrays = {}
        if spool and not link.is_over:
            self._open_spool(spool / re.sub(r"[^\w-]", "_", link.run_id), spool_bytes)
        link.start(self._spooler)

    @property
    def is_over(self) -> bool:
        return self._link.is_over

    @property
    def silent_seconds(self) -> float:
        return self._link.silent_seconds

    def exchange(self, step: pb.Step, observation: Any, arrays: Arrays) -> Sequence[float] | None:
        """Spools a step, and returns the values of the action that follows it, if one does."""
        link, policy = self._link, self._link.policy
        if link.error:
            raise link.error
        if policy is None or (link.is_over and (step.first or not self._is_in_episode)):
            return None
        if not (step.first or self._is_in_episode):
            raise RunError("No episode is open, so `step` has nothing to report. Call `start`.")
        arrays = self._checks.observation(arrays)
        self._checks.outcome(step)
        ends = step.terminated or step.truncated
        inputs = {} if ends else self._checks.graph_inputs(step, arrays, policy.needs_mask)
        kept = pb.DeviceStep(weights_version=policy.version)
        # A value is bootstrapped from a truncated episode's last row, so that needs one too.
        if policy.needs_controller and not step.terminated:
            values = self._controllers_action(policy, step, arrays.get("", observation))
            kept.controller_action.extend(values)
            inputs[CONTROLLER] = np.array([values])
        decision = None if ends else self._decide(policy, inputs, step.first)
        self._is_in_episode = not (ends or link.is_over)
        if self._spooler:
            self._encoding.write(step, arrays)
            kept.step.CopyFrom(step)
            kept.decision = decision.row if decision else b""
            self._spooler.put(kept)
        return decision.action if decision and self._is_in_episode else None

    def close(self, timeout: float) -> None:
        link = self._link
        try:
            if self._spooler:
                self._spooler.close()
            link.close(timeout)
        finally:
            left = [upload for upload in link.uploads if not upload.is_done]
            if steps := sum(u.session.end - max(u.stored, u.session.oldest) for u in left):
                fate = "They are sent when a device next connects to this run from here."
                if link.is_over:
                    fate = "The run has finished without them, and takes them if it is resumed."
                folder = left[0].session.folder.parent
                log.warning("Up to %s steps stay in %s. %s", f"{steps:,}", folder, fate)
            for upload in link.uploads:
                upload.session.close(upload.is_done or upload.stored >= upload.session.end)
            link.uploads = []

    def _spooled_bytes(self) -> int:
        return sum(upload.session.size for upload in self._link.uploads)

    def _open_spool(self, folder: Path, most_bytes: int) -> None:
        try:
            own = Session.new(folder)
            left = [Upload(session, is_ended=True) for session in Session.left_in(folder)]
        except OSError as error:
            raise InputError(
                f"Cannot keep a spool in {folder}: {error.strerror}. Choose another `spool`."
            ) from None
        self._link.uploads = [*left, Upload(own, is_ended=False)]
        self._spooler = Spooler(own, most_bytes, self._spooled_bytes)

    def _check_controller(self, policy: OnnxPolicy) -> None:
        if policy.needs_controller and not self._controller:
            raise InputError(
                "This run acts with its controller, which a device must run itself. Give it to "
                "Simulator as `controller`."
            )
        if self._controller and not policy.has_controller:
            raise InputError(
                "Simulator has a `controller`, but the run has none, so it would never act. Name "
                "it in the config of a new run, or leave it out."
            )

    def _controllers_action(self, policy: OnnxPolicy, step: pb.Step, seen: Any) -> list[float]:
        self._check_controller(policy)
        assert self._controller is not None
        title = "The controller's action"
        values = self._encoding.values(self._controller.act(seen, step), title)
        self._checks.action(values, title)
        return values

    def _decide(self, policy: OnnxPolicy, inputs: Arrays, is_first: bool) -> Decision:
        if is_first or policy.graph_id != self._graph_id:
            self._graph_id, self._state = policy.graph_id, {}
            self._stream = (self._stream + 1) % policy.streams
        inputs[STREAM] = np.array([self._stream], np.int64)
        decision = policy.decide(inputs | self._state)
        if not all(map(math.isfinite, decision.action)):
            raise RunError(f"Version {policy.version} of the policy gave {decision.action}.")
        self._state = decision.next_state
        return decision
