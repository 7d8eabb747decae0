"""Runs the policy for all simulators, with one batch for those that are waiting."""

import asyncio
import itertools
import time
from dataclasses import dataclass

import numpy as np
import torch

from repertory.agent.plan import Plan
from repertory.envs.infos import Infos
from repertory.envs.remote import RemoteCopy
from repertory.experience.rows import Array
from repertory.planning.kinds import kind_of
from repertory.transport.refusals import NoRoom, Refusal
from repertory.v1.run_pb2 import Weights
from repertory_actor import metrics
from repertory_actor.block_writer import BlockWriter
from repertory_actor.outside.wire import Reader
from repertory_actor.trajectory import TrajectoryBuffer

MAX_COPIES = 16_384
MAX_COPIES_BYTES = 4 * 2**30

Actions = list[list[list[float]]]
"""[copies][agents][elements]"""


@dataclass
class Copy:
    remote: RemoteCopy
    trajectory: TrajectoryBuffer | None
    carry: Array
    stream: int = 0


class InferenceBatcher:
    def __init__(
        self, plan: Plan, writer: BlockWriter | None = None, explores: bool = False
    ) -> None:
        """With a `writer` it records, and explores."""
        self.reader = Reader(plan.spaces)
        self.writer = writer
        self.weights: Weights | None = None
        self.calls = 0
        self.is_closed = asyncio.Event()
        self.refusal: Refusal | None = None
        """What ends the calls once it is closed, unless the run has finished."""
        self._plan = plan
        self._acting = plan.acting()
        self._explores = explores
        self._loaded: Weights | None = None
        self._waiting: list[tuple[list[Copy], asyncio.Future[Actions]]] = []
        # Exploration follows the stream, and one simulator should have its turn at each.
        self._streams = itertools.cycle(range(plan.config.collect.streams))
        self._copies = 0
        shown = sum(array.nbytes for array in plan.spaces.empty_observations(1).values())
        # A trajectory buffer, and its segment that may be waiting for credit.
        recorded = 2 * plan.layout.block_bytes // plan.layout.spec.block_streams if writer else 0
        self._max_copies = min(MAX_COPIES, max(MAX_COPIES_BYTES // (shown + recorded), 1))

    @property
    def waits_for(self) -> str:
        """What the simulators wait for, if any do."""
        if not self._waiting:
            return ""
        cause = self.writer.waits_for if self.writer else ""
        return cause or ("" if self.weights else "the first weights")

    def require_room(self, copies: int) -> None:
        if self._copies + copies > self._max_copies:
            raise NoRoom(f"steps: this actor plays at most {self._max_copies:,} copies at once.")

    def make_copy(self) -> Copy:
        self._copies += 1
        spaces, writer = self._plan.spaces, self.writer
        infos = writer.infos if writer else Infos(spaces, {}, 1)
        remote = kind_of(spaces).remote_copy(spaces, infos)
        return Copy(remote, writer.trajectory() if writer else None, self._acting.empty_carry(1))

    def begin(self, copy: Copy) -> None:
        copy.carry, copy.stream = self._acting.empty_carry(1), next(self._streams)

    def release(self, copy: Copy) -> None:
        self._copies -= 1
        if copy.trajectory and not self.is_closed.is_set():
            copy.trajectory.close()

    def decide(self, copies: list[Copy]) -> asyncio.Future[Actions]:
        loop = asyncio.get_running_loop()
        self._waiting.append((copies, answer := loop.create_future()))
        if len(self._waiting) == self.calls:
            self.advance()
        elif len(self._waiting) == 1:
            loop.call_soon(self.advance)  # After the requests that have arrived with this one.
        return answer

    def advance(self) -> None:
        """Answers all who wait, if it may."""
        self._waiting = [entry for entry in self._waiting if not entry[1].cancelled()]
        if self.waits_for or not self._waiting:
            return
        waiting, self._waiting = self._waiting, []
        started = time.perf_counter()
        try:
            actions = iter(self._act([copy for copies, _ in waiting for copy in copies]))
        except Exception as error:  # Else the calls would wait for ever.
            for _, answer in waiting:
                answer.set_exception(error)
            return
        for copies, answer in waiting:
            answer.set_result(list(itertools.islice(actions, len(copies))))
        metrics.POLICY_TIME.inc(time.perf_counter() - started)

    def close(self, refusal: Refusal | None) -> None:
        if not self.is_closed.is_set():
            self.refusal = refusal
            self.is_closed.set()

    def _act(self, copies: list[Copy]) -> Actions:
        acting, spaces, weights = self._acting, self._plan.spaces, self.weights
        assert weights is not None
        if weights is not self._loaded:
            acting.load_encoded(weights.tensors)
            self._loaded = weights
            metrics.VERSION.set(weights.version)
        each = [copy.remote.shown for copy in copies]
        shown = {name: np.concatenate([own[name] for own in each]) for name in each[0]}
        carry = np.concatenate([copy.carry for copy in copies])
        streams = torch.from_numpy(np.array([copy.stream for copy in copies]))
        if self.writer:
            outputs, carry = acting.explore(shown, carry, streams)
            action = outputs["action"]
        else:
            action, carry = acting.act_as_trained(shown, carry, streams if self._explores else None)
        for index, copy in enumerate(copies):
            copy.carry = carry[index : index + 1]
            if copy.trajectory:
                copy.trajectory.decide(outputs, index, weights.version)
        by_agent = (part.reshape(len(copies), -1).tolist() for part in spaces.each_for_env(action))
        return list(map(list, zip(*by_agent, strict=True)))
