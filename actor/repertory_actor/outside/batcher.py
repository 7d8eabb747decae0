"""Runs the policy for all simulators, with one batch for those that are waiting."""

import asyncio
import itertools
import time
from dataclasses import dataclass

import numpy as np

from repertory.agent.plan import Plan
from repertory.envs.games.remote import RemoteCopy
from repertory.envs.outputs.infos import Infos
from repertory.planning.kinds import kind_of
from repertory.transport.refusals import NoRoom, Refusal
from repertory.transport.weights import Weights
from repertory.v1.acting_pb2 import RecordRequest
from repertory_actor.block_writer import BlockWriter
from repertory_actor.collector import Collector, Streams
from repertory_actor.copy_clocks import CopyClocks
from repertory_actor.outside.downloads import Downloads
from repertory_actor.outside.roster import Roster
from repertory_actor.outside.uploads import Uploads
from repertory_actor.outside.wire import Reader
from repertory_actor.replay_client import Assignment
from repertory_actor.step_rate import StepRate
from repertory_actor.trajectory import Segments, TrajectoryBuffer

MAX_COPIES = 16_384
MAX_COPIES_BYTES = 4 * 2**30
_DESERTED_SECONDS = 2.0

Actions = list[list[list[float]]]
"""[copies][agents][elements]"""


@dataclass
class Copy:
    remote: RemoteCopy
    streams: Streams


class InferenceBatcher:
    def __init__(
        self, plan: Plan, writer: BlockWriter | None = None, explores: bool = False
    ) -> None:
        """With a `writer`, the batcher records the steps, and always explores."""
        env = plan.config.env
        # Masks are optional with declared spaces. A single agent's name is empty.
        self.reader = Reader(plan.spaces.of_env, [] if env.spaces else ["", *env.masked_agents])
        self.writer = writer
        self.weights: Weights | None = None
        self.calls = 0
        self.downloads = Downloads(plan, explores or bool(writer), records=bool(writer))
        self.roster = Roster()
        self.uploads = Uploads(plan, self.reader, writer) if writer else None
        self.clocks = CopyClocks(env.timeout)
        self.is_closed = asyncio.Event()
        self.refusal: Refusal | None = None
        """What ends the calls once it is closed, unless the run has finished."""
        self._plan = plan
        self._collector = Collector(plan, on_device=writer is not None)
        self._infos = Infos(plan.spaces, {}, 1)
        self._epoch = 0
        self._is_leased = True
        self._is_stopping = self._is_handing_in = False
        self._released_at = 0.0
        self._open: set[TrajectoryBuffer] = set()
        self._explores = explores
        self._waiting: list[tuple[list[Copy], asyncio.Future[Actions]]] = []
        # Exploration follows the stream, and one simulator should have its turn at each.
        self._streams = itertools.cycle(range(plan.config.collect.streams))
        self._copies = 0
        observed = sum(array.nbytes for array in plan.spaces.empty_observations(1).values())
        # A trajectory buffer, and its segment that may be waiting for credit.
        recorded = 2 * plan.layout.block_bytes // plan.layout.spec.block_streams if writer else 0
        self._max_copies = min(MAX_COPIES, max(MAX_COPIES_BYTES // (observed + recorded), 1))

    @property
    def waits_for(self) -> str:
        """What the simulators wait for, if any do."""
        if not self._waiting:
            return ""
        if self._is_stopping and not self._plan.config.env.realtime:
            return "the run to go on"
        if self.writer and not (self._plan.config.env.realtime or self.writer.has_credit(None)):
            no_slot = "a slot, since this run has fewer than it has actors"
            return "the learner to catch up" if self._is_leased else no_slot
        return "" if self.weights else "the first weights"

    @property
    def steps_taken(self) -> int:
        delivered = self.writer.steps if self.writer else 0
        delivered += self.uploads.open_steps if self.uploads else 0
        return delivered + sum(buffer.open_steps for buffer in self._open)

    def follow(self, assignment: Assignment) -> None:
        assert self.writer is not None
        assert self.uploads is not None
        self.uploads.follow(assignment)
        self.weights, self._epoch = assignment.weights or self.weights, assignment.epoch
        self._is_leased = bool(assignment.leases)
        self._is_stopping = assignment.is_draining
        self.writer.follow(assignment)
        self.writer.send()
        # No one is left to fill the block. From a queue, it would make a batch of a few steps.
        is_deserted = not self.calls and time.monotonic() - self._released_at > _DESERTED_SECONDS
        is_due = (is_deserted and not self.uploads.are_arriving) or self.uploads.is_finishing
        if is_due and not self._plan.layout.is_queue:
            self.writer.send_all(needs_credit=True)

    def hand_in(self, assignment: Assignment) -> bool:
        """Sends the steps that have been taken, and returns False while some wait for credit."""
        assert self.writer is not None
        self.follow(assignment)
        self._is_stopping = self._is_handing_in = True
        for buffer in self._open:
            buffer.flush()
        if self.uploads:
            self.uploads.flush()
        self._is_handing_in = False
        return self.writer.hand_in(assignment.is_draining)

    def take(self, request: RecordRequest) -> bool:
        """Takes a device's steps, and returns False while some of them have to wait."""
        if not (self.uploads and self.weights):
            return False
        return self.uploads.take(request, self.weights.version, may_add=not self._is_stopping)

    def require_room(self, copies: int) -> None:
        if self._copies + copies > self._max_copies:
            raise NoRoom(f"steps: this actor plays at most {self._max_copies:,} copies at once.")

    def make_copy(self) -> Copy:
        self._copies += 1
        plan, buffer = self._plan, None
        remote = kind_of(plan.spaces).remote_copy(plan.spaces.of_env, self._infos)
        if self.writer:
            buffer = TrajectoryBuffer(plan, 1, remote.infos, self._deliver, StepRate(1))
            self._open.add(buffer)
        carry, steering = self._collector.acting.empty_carry(1), self._collector.steering(1)
        return Copy(remote, Streams([0], carry, buffer, steering))

    def begin(self, copy: Copy) -> None:
        copy.streams.numbers = [next(self._streams)]

    def release(self, copy: Copy) -> None:
        self._copies -= 1
        self._released_at = time.monotonic()
        if buffer := copy.streams.buffer:
            self._open.remove(buffer)
            if not self.is_closed.is_set():
                buffer.close()

    def decide(self, copies: list[Copy]) -> asyncio.Future[Actions]:
        loop = asyncio.get_running_loop()
        answer = loop.create_future()
        self._waiting.append((copies, answer))
        if len(self._waiting) == self.calls:
            self.advance()
        elif len(self._waiting) == 1:
            loop.call_soon(self.advance)  # After the requests that have arrived with this one.
        return answer

    def advance(self) -> None:
        """Answers all simulators that are waiting, unless `waits_for` names an obstacle."""
        self._waiting = [pair for pair in self._waiting if not pair[1].cancelled()]
        if self.waits_for or not self._waiting:
            return
        waiting, self._waiting = self._waiting, []
        try:
            actions = iter(self._act([copy for copies, _ in waiting for copy in copies]))
        except Exception as error:  # Else the calls would wait for ever.
            for _, answer in waiting:
                answer.set_exception(error)
            return
        for copies, answer in waiting:
            answer.set_result(list(itertools.islice(actions, len(copies))))

    def close(self, refusal: Refusal | None) -> None:
        if not self.is_closed.is_set():
            self.refusal = refusal
            self.is_closed.set()

    def _deliver(self, segments: Segments) -> None:
        assert self.writer is not None
        self.writer.take(None, segments)
        self.writer.send()
        if self._plan.config.env.realtime and not self._is_handing_in:
            self.writer.drop_beyond(self._plan.config.collect.streams)

    def _act(self, copies: list[Copy]) -> Actions:
        assert self.weights is not None
        self._collector.use(self.weights, self._epoch)
        action = self._collector.act([copy.streams for copy in copies], self._explores)
        spaces = self._plan.spaces
        by_agent = []
        for member, actions in zip(spaces.members, spaces.each_for_env(action), strict=True):
            leaves = [leaf.reshape(len(leaf), -1) for leaf in member.by_leaf(actions).values()]
            by_agent.append(np.hstack(leaves).tolist())
        return list(map(list, zip(*by_agent, strict=True)))
