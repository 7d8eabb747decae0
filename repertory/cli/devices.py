"""What `repertory status` says of the devices that act by themselves."""

from repertory.system.text import one_line
from repertory.v1.replay_pb2 import DeviceStatus, GetStatusResponse

_LONG_BACKLOG = 200


def device_lines(status: GetStatusResponse) -> list[str]:
    return [_line(device) for device in devices_in(status)]


def device_advice(status: GetStatusResponse) -> str:
    """Empty for a run without devices. More actors or copies, the usual advice, would not help."""
    if status.outcome or not (devices := devices_in(status)):
        return ""
    present = [device for device in devices if device.is_present]
    if not present:
        return "No device is in touch."
    if full := next((device for device in present if device.dropped_steps), None):
        return (
            f"The spool of {one_line(full.name)} has been full. Give its Simulator more "
            "spool_bytes, or a spool on a larger disk."
        )
    behind = max(present, key=lambda device: device.backlog)
    if behind.backlog < _LONG_BACKLOG:
        return (
            "The devices set the pace, and the run keeps up. Only more devices would speed it up."
        )
    if status.bottleneck == "learner":
        return (
            "The learner is slower than the devices, whose steps wait in their spools. Give it "
            "more cores or a GPU, or resume with fewer updates for each step."
        )
    return (
        f"{one_line(behind.name)} is catching up. If its backlog does not fall, its link is too "
        "slow for its observations."
    )


def devices_in(status: GetStatusResponse) -> list[DeviceStatus]:
    devices = [device for actor in status.actors for device in actor.devices]
    return sorted(devices, key=lambda device: device.name)


def _line(device: DeviceStatus) -> str:
    if device.has_left:
        return f"{one_line(device.name)}: closed {device.silent_seconds:,.0f} s ago"
    facts = [
        f"policy {device.policy_age_seconds:,.0f} s old and {device.policy_lag:,} versions behind",
        f"backlog of {device.backlog:,} steps",
    ]
    if device.dropped_steps:
        facts.append(f"{device.dropped_steps:,} dropped")
    if not device.is_present:
        facts.append(f"silent for {device.silent_seconds:,.0f} s")
    return f"{one_line(device.name)}: {', '.join(facts)}"
