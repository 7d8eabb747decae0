"""Answers whichever copies are ready with one forward pass, and records what they did.

Copies in this process, in worker processes and behind gRPC differ only in how their steps arrive.
"""

import math
import time
from collections.abc import Callable, Sequence

import numpy as np
import torch

from repertory.agent.acting import carried
from repertory.agent.plan import Plan
from repertory.agent.steering import Steering, controller_of, warms_up
from repertory.experience.rows import Array
from repertory.extend.interface import Queue
from repertory.spaces.agent import Observations
from repertory.transport.weights import Weights
from repertory_actor import metrics
from repertory_actor.trajectory import TrajectoryBuffer


class Streams:
    """The policy's view of one or more copies that step together."""

    def __init__(
        self,
        numbers: Sequence[int],
        carry: Array,
        buffer: TrajectoryBuffer | None,
        steering: Steering | None = None,
    ) -> None:
        self.numbers = list(numbers)
        self.buffer, self.steering = buffer, steering
        self.observations: Observations = {}
        self.carry = self.next_carry = carry
        self.cut_at: int | None = None
        """The version at which its segment was last cut short."""

    def observe(self, observations: Observations, flags: Array, reward: Array | float) -> None:
        if steering := self.steering:
            steering.see(observations, flags, bootstraps=bool(self.buffer) and steering.is_residual)
            observations = steering.shown(observations)
        self.observations = observations
        self.carry = carried(self.carry, self.next_carry, flags)
        if self.buffer:
            self.buffer.observe(observations, flags, reward)


class Collector:
    def __init__(self, plan: Plan, on_device: bool = True) -> None:
        self.acting = plan.acting(on_device=on_device)
        self._plan = plan
        # Actors that only serve a policy collect nothing, and so have no warm-up.
        self._warms_up = on_device and warms_up(plan)
        self._controller = controller_of(plan) if self._warms_up or plan.config.residual else None
        self._weights: Weights | None = None
        self._loaded: Weights | None = None
        self._epoch = 0
        self._numbers: list[int] = []
        self._streams = torch.empty(0)
        """The last batch's stream numbers again, as the tensor that the policy takes."""
        # A slow copy's rows would grow ever older while the other copies fill batch after batch.
        table, collect = plan.table, plan.config.collect
        self._max_age = None
        if isinstance(table, Queue) and not collect.balanced:
            span = math.ceil(collect.streams / collect.batch_rollouts)  # In batches.
            self._max_age = span * (1 + max(table.max_lag, 1)) - 1

    def steering(self, copies: int) -> Steering | None:
        """The controller for some new streams, if they need one."""
        return Steering(self._plan, self._controller, copies) if self._controller else None

    def use(self, weights: Weights, epoch: int = 0) -> None:
        """Sets the weights to act with from the next step on."""
        self._weights, self._epoch = weights, epoch

    def act(self, ready: Sequence[Streams], explores: bool = True) -> Array:
        """Returns the streams' actions end to end, and records them where there is a buffer."""
        started, version = time.perf_counter(), self._load()
        observations, carry = ready[0].observations, ready[0].carry
        if len(ready) > 1:
            observations = {
                name: np.concatenate([own.observations[name] for own in ready])
                for name in observations
            }
            carry = np.concatenate([own.carry for own in ready])
        numbers = [number for own in ready for number in own.numbers]
        if numbers != self._numbers:
            self._numbers, self._streams = numbers, torch.from_numpy(np.array(numbers))
        if ready[0].buffer:
            outputs, carry = self.acting.explore(observations, carry, self._streams)
        else:
            exploring = self._streams if explores else None
            action, carry = self.acting.act_as_trained(observations, carry, exploring)
            outputs = {"action": action}
        if self._warms_up:
            outputs |= self._warm_up(ready, outputs["action"], version)
        end = 0
        for own in ready:
            start, end = end, end + len(own.numbers)
            part = slice(start, end)
            own.next_carry = carry[part]
            if buffer := own.buffer:
                if self._is_too_old(own, buffer, version):
                    buffer.cut_short()
                    own.cut_at = version
                buffer.decide(outputs, part, self._epoch, version)
        action = outputs["action"]
        if self._plan.config.residual:
            action = _steered(ready, action, Steering.added_to)
        metrics.POLICY_TIME.inc(time.perf_counter() - started)
        return action

    def _warm_up(self, ready: Sequence[Streams], random: Array, version: int) -> dict[str, Array]:
        """Returns the controller's decisions, until the first update has been made."""
        if version:
            for own in ready:
                own.steering = None
            return {}
        return self._plan.decided(_steered(ready, random, Steering.in_place_of))

    def _is_too_old(self, streams: Streams, buffer: TrajectoryBuffer, version: int) -> bool:
        """Returns whether to cut the open segment short, so that the next batch has some of it."""
        if not (self._max_age and buffer.row):
            return False
        began, period = buffer.version or 0, self._max_age + 1
        if streams.cut_at != began:
            return version - began >= period
        # Slow copies take turns, or some batches would have all of them and the others none. The
        # count of bits spreads any run of numbers over the turns, and also every second number.
        turn = streams.numbers[0].bit_count()
        return (version + turn) // period > (began + turn) // period

    def _load(self) -> int:
        """Loads the weights only now, since many versions go unused, and returns their version."""
        assert self._weights is not None
        if self._weights is not self._loaded:
            self.acting.load(self._weights)
            self._loaded = self._weights
            metrics.VERSION.set(self._weights.version)
        return self._weights.version


def _steered(
    ready: Sequence[Streams], actions: Array, change: Callable[[Steering, Array], Array]
) -> Array:
    parts = np.split(actions, np.cumsum([len(own.numbers) for own in ready])[:-1])
    pairs = zip(ready, parts, strict=True)
    return np.concatenate([change(own.steering, x) if own.steering else x for own, x in pairs])
