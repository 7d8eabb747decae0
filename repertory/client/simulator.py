"""Asks an actor for actions, for one copy of an environment with one agent."""

import functools
import json
import math
import queue
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, SupportsFloat

import grpc
import numpy as np

from repertory.errors import InputError, RunError
from repertory.transport.client_auth import ClientAuth
from repertory.transport.rpc import DEFAULT_ACTING, as_error, open_channel
from repertory.v1 import acting_pb2 as pb
from repertory.v1.acting_pb2_grpc import ActingServiceStub

_parsed = functools.cache(json.loads)


class Simulator:
    """A connection to an actor, which gives actions for one copy of a one-agent environment.

    It waits up to `timeout` seconds for the actor at `address` and its policy.
    """

    def __init__(self, address: str = DEFAULT_ACTING, *, timeout: float = 60) -> None:
        self.is_over = False
        """Whether the run has finished. After that, `start` and `step` return None."""
        self._address = address
        self._channel = open_channel(address, ClientAuth.from_environment())
        stub = ActingServiceStub(self._channel)
        try:
            described = stub.Describe(pb.DescribeRequest(), timeout=timeout, wait_for_ready=True)
        except grpc.RpcError as error:
            self._channel.close()
            raise as_error(error, address) from None
        self._agent = described.agents[0]
        if self._agent.name:
            self._channel.close()
            raise InputError(f"{address} serves a game. For that, use acting.proto itself.")
        self._requests: queue.SimpleQueue[pb.ActRequest | None] = queue.SimpleQueue()
        self._responses: Any = stub.Act(iter(self._requests.get, None))

    def start(self, observation: Any, *, action_mask: Sequence[bool] = ()) -> Any:
        """Starts an episode, and returns its first action, or None if the run has finished."""
        return self._exchange(pb.Step(first=True), observation, action_mask)

    def step(
        self,
        observation: Any,
        reward: SupportsFloat,
        terminated: bool = False,
        truncated: bool = False,
        *,
        action_mask: Sequence[bool] = (),
    ) -> Any:
        """Reports an action's outcome. Returns the next, or None if the episode or run is over."""
        step = pb.Step(reward=float(reward), terminated=bool(terminated), truncated=bool(truncated))
        return self._exchange(step, observation, action_mask)

    def close(self) -> None:
        """Closes the connection. An open episode is truncated at its last observation."""
        if call := self._responses:  # It must not live until Python exits: see `Duplex.close`.
            self._responses = None
            call.cancel()
        self._requests.put(None)
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _exchange(self, step: pb.Step, observation: Any, mask: Sequence[bool]) -> Any:
        if self._responses is None:
            raise RunError(f"The connection to {self._address} is closed.")
        step.action_mask.extend(_flags(mask))
        for part in self._agent.observation:
            array = _array(_picked(observation, part.name), part)
            tensor = step.parts[part.name] if part.name else step.observation
            tensor.shape.extend(array.shape)
            if array.dtype == np.dtype(part.dtype):
                tensor.data = array.tobytes()
            else:
                tensor.values.extend(array.ravel().astype(float).tolist())
        self._requests.put(pb.ActRequest(steps=[step]))
        try:
            response = next(self._responses, None)
        except grpc.RpcError as error:
            raise as_error(error, self._address) from None
        self.is_over = response is None
        if not (response and response.actions):
            return None
        return _action(_parsed(self._agent.action.space), iter(response.actions[0].values))


def _flags(mask: Sequence[bool]) -> list[bool]:
    values = np.ravel(mask)
    if not (values >= 0).all():
        raise InputError(
            f"action_mask holds {values.min():g}, but must be flags that are true for the legal "
            "choices. If it is meant to be added to logits, give `mask == 0` instead."
        )
    return [bool(value) for value in values]


def _array(value: Any, part: pb.PartDescription) -> Any:
    if (space := _parsed(part.space))["type"] != "Sequence":
        return np.asarray(value)
    items = [np.hstack(list(_numbers(space["item"], item))) for item in value]
    return np.array(items, np.float32).reshape(len(items), part.shape[1])


def _numbers(space: dict[str, Any], value: Any) -> Iterator[Any]:
    """Yields each leaf's numbers, in the order of the space."""
    if "spaces" not in space:
        yield np.ravel(value) if space["type"] != "Text" else []
    for key, part in _parts(space):
        yield from _numbers(part, value[key])


def _action(space: dict[str, Any], values: Iterator[float]) -> Any:
    if "spaces" in space:
        parts = {key: _action(part, values) for key, part in _parts(space)}
        return parts if space["type"] == "Dict" else tuple(parts.values())
    numbers = np.fromiter(values, np.float64, math.prod(space["shape"]))
    return numbers.astype(space.get("dtype", "int8")).reshape(space["shape"])[()]


def _parts(space: dict[str, Any]) -> Any:
    return space["spaces"] if space["type"] == "Dict" else enumerate(space.get("spaces", ()))


def _picked(observation: Any, name: str) -> Any:
    for escaped in name.split("/") if name else ():
        key = escaped.replace("%2F", "/").replace("%25", "%")
        try:
            is_named = isinstance(observation, Mapping) and key in observation
            observation = observation[key if is_named else int(key)]
        except (LookupError, TypeError, ValueError):
            raise InputError(f"The observation has no {name}.") from None
    return observation
