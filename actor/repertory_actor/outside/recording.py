"""Turns one session of a device's steps into segments, as if the actor had taken them."""

import logging
from collections import deque
from collections.abc import Callable

import numpy as np
from gymnasium.spaces import Box

from repertory.agent.plan import Plan
from repertory.client.encoding import LARGEST
from repertory.envs.games.remote import RemoteCopy
from repertory.envs.outputs.infos import Infos
from repertory.experience.rows import FIRST, Array, Field
from repertory.spaces.actions import choices
from repertory.spaces.agent import Observations
from repertory.transport.refusals import Malformed
from repertory.v1 import acting_pb2 as pb
from repertory_actor.outside.wire import Reader
from repertory_actor.trajectory import Segments, TrajectoryBuffer

log = logging.getLogger(__name__)

_MOST_REPEATED_STEPS = 10_000
_MOST_REPEATED_BYTES = 64 * 2**20


class Recording:
    """After a failure, the device sends stored steps again, from its episode's start if it can.

    Those are gone through in silence. That restores all that spans segments, such as a stack of
    frames or the return so far, and the first new step then starts a segment.
    """

    def __init__(
        self,
        plan: Plan,
        reader: Reader,
        request: pb.RecordRequest,
        stored: int,
        deliver: Callable[[Segments], None],
    ) -> None:
        self.next = request.oldest
        """The number of the step that it wants."""
        self.delivered = stored
        """What the session's count will be, once the segments so far are stored."""
        self.is_closed = False
        self._session, self._reader, self._deliver = request.session, reader, deliver
        self._spaces = plan.spaces
        self._is_repeating = self.next < stored
        self._is_in_episode = self._has_warned = False
        self._outcomes: deque[int] = deque()
        """The numbers of the steps that brought a reward which is in no segment yet."""
        self._starts = deque([self.next])
        """Those of the steps that began an episode."""
        row_bytes, window = plan.layout.dtype.itemsize, plan.layout.window
        most = min(_MOST_REPEATED_STEPS, _MOST_REPEATED_BYTES // row_bytes)
        self._most_repeated = max(most, window.history + 2)
        fields = [*plan.decisions]
        if plan.state_size:
            fields.append(Field("state", "float32", (plan.state_size,)))
        self._decision = np.dtype([(field.name, field.dtype, field.shape) for field in fields])
        self._controlled: Array | None = None
        """Under a residual, the controller's latest action."""
        self._copy = RemoteCopy(plan.spaces.of_env, Infos(plan.spaces.of_env, {}, 1))
        self._buffer = TrajectoryBuffer(plan, 1, self._copy.infos, self._cut)

    @property
    def open_steps(self) -> int:
        return 0 if self._is_repeating else len(self._outcomes)

    def keep_from(self, stored: int) -> int:
        """The first step that another recording would need, with that many stored."""
        while len(self._starts) > 1 and self._starts[1] < stored:
            self._starts.popleft()
        return min(max(self._starts[0], stored - self._most_repeated), stored)

    def skip_to(self, number: int) -> None:
        if number > self.next:
            self.next, self._is_in_episode = number, False

    def add(self, given: pb.DeviceStep, epoch: int, newest_version: int) -> None:
        if self._is_repeating and self.next >= self.delivered:
            self._buffer.flush()
            self._is_repeating = False
        try:
            # A learner that went back to a checkpoint has never heard of the device's version.
            self._add(given, epoch, min(given.weights_version, newest_version))
        except Malformed as error:  # A refusal would have the device send it for ever.
            self._is_in_episode = False
            if not self._has_warned:
                log.warning("Skipped a device's step, and will skip any like it: %s", error)
                self._has_warned = True
        self.next += 1

    def flush(self) -> None:
        if not self.is_closed:
            self._buffer.flush()

    def close(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            self._buffer.close()

    def _add(self, given: pb.DeviceStep, epoch: int, version: int) -> None:
        step, buffer = self._reader.read(given.step), self._buffer
        decision = self._read_decision(given.decision) if step.acts else None
        is_first = given.step.first or not self._is_in_episode
        if is_first and step.ends:
            return
        if self._spaces.residual and not step.terminated:
            values = self._reader.read_action(given.controller_action, "controller_action")
            self._controlled = values.astype(np.float32)
        if is_first:
            step = step._replace(is_resumed=step.is_resumed or not given.step.first)
            self._starts.append(self.next)
        else:
            self._outcomes.append(self.next)
            if step.action_taken is not None:
                buffer.correct(0, step.action_taken[0])
        ending, reward = self._copy.write([step], is_first)
        flags = np.array([FIRST if is_first else ending], np.uint8)
        buffer.observe(self._shown(self._copy.observations), flags, reward)
        if decision:
            buffer.decide(decision, slice(None), epoch, version)
        self._is_in_episode = step.acts

    def _shown(self, observations: Observations) -> Observations:
        """The observations as a residual policy has them, with the controller's action last."""
        if self._controlled is None:
            return observations
        values = [observations[leaf.name] for leaf in self._spaces.of_env.leaves]
        names = [leaf.name for leaf in self._spaces.leaves]
        return dict(zip(names, [*values, self._controlled], strict=True))

    def _read_decision(self, data: bytes) -> dict[str, Array]:
        if len(data) != self._decision.itemsize:
            raise Malformed(
                f"decision has {len(data)} bytes, but the graph gives {self._decision.itemsize}."
            )
        row = np.frombuffer(data, self._decision)
        decision = {name: row[name] for name in self._decision.names or ()}
        for name, values in decision.items():
            if not (np.abs(values) <= LARGEST).all():
                raise Malformed(f"decision has a number in {name} that is not finite.")
        if not isinstance(space := self._spaces.action, Box):
            counts = choices(space).ravel()
            chosen = decision["action"].ravel()[: len(counts)]
            if not ((chosen >= 0) & (chosen < counts)).all():
                raise Malformed("decision has an action outside the space.")
        return decision

    def _cut(self, segments: Segments) -> None:
        numbers = [self._outcomes.popleft() for _ in range(segments.report.steps)]
        if numbers and not self._is_repeating:
            self.delivered = segments.report.sessions[self._session] = numbers[-1] + 1
            self._deliver(segments)
