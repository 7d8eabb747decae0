"""Remembers what each device has said of itself, and whether it knows of the run's end."""

import time
from dataclasses import dataclass

from repertory.v1 import acting_pb2 as pb
from repertory.v1.replay_pb2 import DeviceStatus

_MAX_LISTED = 256
_MAX_NAME = 80
_PRESENT_SECONDS = 5.0
_LISTED_SECONDS = 600.0
_SEE_OFF_SECONDS = 20.0
"""A device that has been silent for longer is not waited for at the run's end."""


@dataclass
class _Device:
    request: pb.GetPolicyRequest
    asked_at: float
    heard_at: float
    has_left: bool = False

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self.heard_at

    @property
    def is_present(self) -> bool:
        return not self.has_left and self.silent_seconds < _PRESENT_SECONDS


class Roster:
    def __init__(self) -> None:
        self._devices: dict[int, _Device] = {}
        """By their sessions."""

    @property
    def is_seen_off(self) -> bool:
        return all(
            device.has_left or device.silent_seconds > _SEE_OFF_SECONDS
            for device in self._devices.values()
        )

    def hear(self, request: pb.GetPolicyRequest) -> None:
        if not request.session:
            return
        now, before = time.monotonic(), self._devices.get(request.session)
        # Only a call makes room, so that a run whose devices are all away still names them.
        self._devices = {
            session: device
            for session, device in self._devices.items()
            if device.silent_seconds < _LISTED_SECONDS
            and (device.is_present or device.request.name != request.name)
        }
        if before or len(self._devices) < _MAX_LISTED:
            has_left = bool(before and before.has_left)
            self._devices[request.session] = _Device(request, now, now, has_left)

    def note_call(self, session: int, is_last: bool) -> None:
        """After its last, a device has closed, or knows that the run has finished."""
        if device := self._devices.get(session):
            device.heard_at = time.monotonic()
            device.has_left |= is_last

    def statuses(self, version: int) -> list[DeviceStatus]:
        now = time.monotonic()
        return [
            DeviceStatus(
                name=device.request.name[:_MAX_NAME],
                silent_seconds=device.silent_seconds,
                policy_age_seconds=device.request.policy_age_seconds + now - device.asked_at,
                policy_lag=max(version - device.request.weights_version, 0),
                backlog=device.request.backlog,
                dropped_steps=device.request.dropped_steps,
                is_present=device.is_present,
                has_left=device.has_left,
            )
            for device in self._devices.values()
        ]
