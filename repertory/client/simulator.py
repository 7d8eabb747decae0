"""Gives actions to one copy of an environment with one agent, and passes its steps to a run."""

import os
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, SupportsFloat

import grpc

from repertory.client.device import Device
from repertory.client.encoding import MASK, Encoding, info_numbers, mask_flags
from repertory.client.link import Link
from repertory.client.remote import Remote
from repertory.errors import InputError, RunError
from repertory.system.extras import require_extra
from repertory.system.home import state_folder
from repertory.system.info_keys import ACTION_TAKEN, key_of_action
from repertory.transport.client_auth import ClientAuth
from repertory.transport.rpc import DEFAULT_ACTING, as_error, is_retryable, open_channel, tls_fault
from repertory.v1 import acting_pb2 as pb
from repertory.v1.acting_pb2_grpc import ActingServiceStub

_CLOSE_SECONDS = 30.0
_DIAGNOSIS_SECONDS = 5.0
_RETRY_SECONDS = 0.1


class Simulator:
    """A connection to an actor, which gives actions for one copy of a one-agent environment.

    It waits up to `timeout` seconds for the actor at `address` and its policy, at first and
    whenever the connection is lost.

    With `local`, it acts on this device, and `start` and `step` never wait for the network. Weights
    are fetched in the background. Steps stay in the folder `spool` until the run has them, and are
    dropped with a warning beyond `spool_bytes`. `name` is what `repertory status` calls the device.
    `controller` is the run's own, which the device needs for a residual or a warm-up.
    """

    def __init__(
        self,
        address: str = DEFAULT_ACTING,
        *,
        timeout: float = 60,
        local: bool = False,
        controller: Callable[..., Any] | None = None,
        name: str | None = None,
        spool: str | os.PathLike[str] | None = None,
        spool_bytes: int = 2**30,
    ) -> None:
        if local:
            require_extra("devices", "local=True", "onnxruntime")
        elif controller or name or spool:
            raise InputError(
                "`controller`, `name` and `spool` are for a Simulator with local=True. Add that. "
                "Without it, the actor runs the run's controller."
            )
        self._address, self._timeout, self._is_closed = address, timeout, False
        self._policy: Remote | Device
        with ExitStack() as on_failure:
            self._channel = open_channel(address, ClientAuth.from_environment())
            on_failure.callback(self._channel.close)
            stub = ActingServiceStub(self._channel)
            described = _described(stub, address, timeout)
            self._encoding = Encoding(described.agents[0])
            if local:
                link = Link(stub, address, name or socket.gethostname())
                link.fetch_first_policy(timeout)
                folder = Path(spool or state_folder() / "spool").absolute()
                kept_in = folder if described.is_training else None
                self._policy = Device(link, self._encoding, controller, kept_in, spool_bytes)
            else:
                self._policy = Remote(stub, address, self._encoding, timeout)
            on_failure.pop_all()

    @property
    def is_over(self) -> bool:
        """Whether the run has finished. After that, `start` and `step` return None."""
        return self._policy.is_over

    @property
    def silent_seconds(self) -> float:
        """With `local`, the time since the run last answered, which it does about once a second."""
        return self._policy.silent_seconds if isinstance(self._policy, Device) else 0.0

    def start(self, observation: Any, *, action_mask: Sequence[bool] | None = None) -> Any:
        """Starts an episode, and returns its first action, or None if the run has finished."""
        return self._exchange(pb.Step(first=True), observation, action_mask)

    def step(
        self,
        observation: Any,
        reward: SupportsFloat,
        terminated: bool = False,
        truncated: bool = False,
        *,
        action_mask: Sequence[bool] | None = None,
        action_taken: Any = None,
        info: Mapping[str, Any] | None = None,
    ) -> Any:
        """Reports an action's outcome. Returns the next, or None if the episode or run is over.

        `action_taken`, or that key of `info`, is what an operator or a safety filter did in place
        of the last action. `action_mask` may be in `info` too, of whose other numbers the run
        reports the means.
        """
        step = pb.Step(reward=float(reward), terminated=bool(terminated), truncated=bool(truncated))
        if info:
            step.info.update(info_numbers(info))
            if action_taken is None and (key := key_of_action(info)):
                action_taken = info[key]
            if action_mask is None and self._encoding.agent.mask_size:
                action_mask = info.get(MASK)
        if action_taken is not None:
            step.action_taken.extend(self._encoding.values(action_taken, ACTION_TAKEN))
        return self._exchange(step, observation, action_mask)

    def close(self, timeout: float | None = None) -> None:
        """Closes the connection. An open episode is truncated at its last observation.

        With `local`, it waits until the run has every step, and after `timeout` seconds leaves them
        in the spool. That is 30 by default, or the connection's own if that is shorter.
        """
        self._is_closed = True
        try:
            self._policy.close(min(self._timeout, _CLOSE_SECONDS) if timeout is None else timeout)
        finally:
            self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _exchange(self, step: pb.Step, observation: Any, mask: Sequence[bool] | None) -> Any:
        if self._is_closed:
            raise RunError(f"The connection to {self._address} is closed.")
        if mask is not None:
            step.action_mask.extend(mask_flags(mask))
        values = self._policy.exchange(step, observation, self._encoding.arrays(observation))
        return None if values is None else self._encoding.action(values)


def _described(stub: ActingServiceStub, address: str, timeout: float) -> pb.DescribeResponse:
    """Waits for the actor, but not where TLS fails, which gRPC reports as if none were there."""
    deadline = time.monotonic() + timeout
    while True:
        seconds = min(deadline - time.monotonic(), _DIAGNOSIS_SECONDS)
        try:
            described = stub.Describe(pb.DescribeRequest(), timeout=seconds, wait_for_ready=True)
            break
        except grpc.RpcError as error:
            if not is_retryable(error):
                raise as_error(error, address) from None
        if fault := tls_fault(address, ClientAuth.from_environment()):
            raise RunError(fault)
        if time.monotonic() >= deadline:
            raise RunError(
                f"No actor has answered at {address} in {timeout:g} seconds. Check that a run is "
                "training, and its --listen."
            )
        time.sleep(_RETRY_SECONDS)
    if described.agents[0].name:
        raise InputError(f"{address} serves a game. For that, use acting.proto itself.")
    return described
