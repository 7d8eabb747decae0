"""Measures the service's own load, and finds the slowest copies and links."""

import time

from repertory.runs.culprits import NAMED, actor_seconds, copy_seconds, held_share, slowest
from repertory.system.machine import queued_seconds
from repertory.system.text import shortened
from repertory.v1.pace_pb2 import CopyPace, HopLoad
from repertory.v1.replay_pb2 import AttendRequest, GetStatusResponse
from repertory_replay import metrics
from repertory_replay.bottleneck import STAGES, simulator_sets_the_pace
from repertory_replay.coordinator import Coordinator
from repertory_replay.leaders import MAX_NAME, Labels

_MEMORY_SECONDS = 3.0


class Review:
    """What `renew` last found. It goes through the whole fleet, so statuses share one."""

    def __init__(self, coordinator: Coordinator) -> None:
        self.slowest_copies: list[CopyPace] = []
        self.hops: list[HopLoad] = []
        self.busy_share = 0.0
        """Of the time, that in which the service computed or waited for Redis."""
        self.queued_threads = 0.0
        """The mean number of its threads that waited for a core."""
        self._coordinator = coordinator
        self._times = time.monotonic(), time.thread_time(), queued_seconds()

    def renew(self) -> None:
        heartbeats = {id_: member.heartbeat for id_, member in self._coordinator.members.items()}
        copies: dict[Labels, CopyPace] = {
            (actor, copy.name): copy
            for actor, heartbeat in heartbeats.items()
            for copy in heartbeat.slowest_copies[:NAMED]
        }
        seconds = {names: copy_seconds(copy) for names, copy in copies.items()}
        metrics.SLOWEST_COPIES.show(seconds)
        leading = slowest(seconds, seconds.__getitem__)
        self.slowest_copies = [_of_actor(names[0], copies[names]) for names in leading]
        redis = metrics.REDIS.measure()
        own = [redis, run.fetches.measure()] if (run := self._coordinator.run) else [redis]
        for hop in own:
            metrics.count_hop(hop.name, hop)
        self.hops = [_inserts(heartbeats), *own]
        self._measure_load(redis.new_seconds)

    def _measure_load(self, redis_seconds: float) -> None:
        before, self._times = self._times, (time.monotonic(), time.thread_time(), queued_seconds())
        wall, busy, queued = (new - old for new, old in zip(self._times, before, strict=True))
        span = max(wall, _MEMORY_SECONDS)
        self.busy_share += (busy + redis_seconds - self.busy_share * wall) / span
        self.queued_threads += (max(queued, 0) - self.queued_threads * wall) / span


def show_pace(status: GetStatusResponse) -> None:
    """Sets the gauges that follow from a status."""
    for stage in STAGES:
        metrics.BOTTLENECK.labels(stage).set(stage == status.bottleneck)
    metrics.SIMULATOR_SETS_PACE.set(simulator_sets_the_pace(status))
    metrics.COPIES_AT_WORK.set(sum(actor.pace.copies_at_work for actor in status.actors))
    metrics.COPIES_HELD.set(held_share(status))
    presence = [device.is_present for actor in status.actors for device in actor.devices]
    metrics.DEVICES.labels("present").set(presence.count(True))
    metrics.DEVICES.labels("away").set(presence.count(False))
    stepping = [actor for actor in status.actors if actor.pace.steps_per_second > 0]
    metrics.SLOWEST_ACTORS.show({(actor.id,): actor_seconds(actor) for actor in stepping})


def _of_actor(actor: str, copy: CopyPace) -> CopyPace:
    named = CopyPace()
    named.CopyFrom(copy)
    named.name, named.actor = shortened(copy.name, MAX_NAME), shortened(actor, MAX_NAME)
    return named


def _inserts(heartbeats: dict[str, AttendRequest]) -> HopLoad:
    loads = {actor: heartbeat.inserts for actor, heartbeat in heartbeats.items()}
    busiest = max(loads, key=lambda actor: loads[actor].busy_share, default="")
    link = loads.get(busiest, HopLoad())
    return HopLoad(
        name="insert",
        bytes_per_second=sum(load.bytes_per_second for load in loads.values()),
        busy_share=link.busy_share,
        trip_seconds=link.trip_seconds,
        actor=shortened(busiest, MAX_NAME),
    )
