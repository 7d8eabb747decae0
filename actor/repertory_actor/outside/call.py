"""One simulator's call: the copies that it has open, and the order that its steps must keep."""

from dataclasses import dataclass, field
from urllib.parse import unquote

import numpy as np

from repertory.envs.games.remote import Step
from repertory.experience.rows import FINAL, FIRST
from repertory.transport.refusals import Conflict, Malformed, NoRoom, Refusal
from repertory.v1 import acting_pb2 as pb
from repertory_actor.outside.batcher import MAX_COPIES, Copy, InferenceBatcher

MAX_STEPS = 2 * MAX_COPIES


@dataclass
class _Move:
    """The steps that make one row of a copy."""

    number: int
    is_first: bool
    playing: set[int]
    joined: set[int]
    steps: list[Step] = field(default_factory=list)

    @property
    def ends(self) -> bool:
        ending = {step.agent for step in self.steps if step.ends}
        return self.playing <= ending and not any(step.acts for step in self.steps)


class SimulatorCall:
    def __init__(self, batcher: InferenceBatcher, peer: str = "") -> None:
        self._batcher = batcher
        self._open: dict[int, Copy] = {}
        self._spare: list[Copy] = []
        self._clock = batcher.clocks.add(f"simulator {unquote(peer.partition(':')[2])}".rstrip())
        self._clock.start()
        batcher.calls += 1

    async def answer(self, request: pb.ActRequest) -> pb.ActResponse:
        batcher, response = self._batcher, pb.ActResponse()
        self._clock.stop()
        if batcher.writer and not batcher.writer.has_credit(None):
            self._clock.hold()
        moves, asked = self._read(request)
        # Ends go first, so that the new episodes can have their copies.
        going = {}
        for move in sorted(moves, key=lambda move: move.is_first):
            if copy := self._play(move):
                going[move.number] = copy
        if going:
            actions = dict(zip(going, await batcher.decide(list(going.values())), strict=True))
            names = batcher.reader.names
            for number, agent in asked:
                response.actions.add(copy=number, agent=names[agent], values=actions[number][agent])
        response.weights_version = batcher.weights.version if batcher.weights else 0
        self._clock.copies = max(len(self._open), 1)
        self._clock.start()
        return response

    def close(self) -> None:
        self._batcher.calls -= 1
        self._batcher.clocks.remove(self._clock)
        for copy in (*self._open.values(), *self._spare):
            self._batcher.release(copy)

    def _read(self, request: pb.ActRequest) -> tuple[list[_Move], list[tuple[int, int]]]:
        """Checks a request and changes nothing. Returns its moves, and who is to act."""
        if len(request.steps) > MAX_STEPS:
            raise NoRoom(f"steps has {len(request.steps):,} items, and may have {MAX_STEPS:,}.")
        moves: list[_Move] = []
        latest: dict[int, _Move] = {}
        asked = []
        for index, given in enumerate(request.steps):
            try:
                step = self._batcher.reader.read(given)
                move = latest.get(given.copy)
                if move is None or move.is_first != given.first:
                    move = latest[given.copy] = self._next_move(given, move)
                    moves.append(move)
                self._add(step, move)
            except Refusal as refusal:
                raise type(refusal)(f"steps[{index}].{refusal}") from None
            if step.acts:
                asked.append((given.copy, step.agent))
        if starts := sum(move.is_first and move.number not in self._open for move in moves):
            freed = sum(m.ends and latest[m.number] is m for m in moves if not m.is_first)
            self._batcher.require_room(starts - freed - len(self._spare))
        return moves, asked

    def _next_move(self, given: pb.Step, before: _Move | None) -> _Move:
        if before and (before.is_first or not before.ends):
            raise Conflict(
                f"first differs from an earlier step's of copy {given.copy}, which has not ended."
            )
        if not given.first and given.copy not in self._open:
            raise Conflict(f"first must be set, since copy {given.copy} has no episode open.")
        if given.first:
            return _Move(given.copy, True, set(), set())
        remote = self._open[given.copy].remote
        return _Move(given.copy, False, remote.playing, remote.joined)

    def _add(self, step: Step, move: _Move) -> None:
        if any(other.agent == step.agent for other in move.steps):
            raise Malformed(
                f"copy {move.number} already has this agent's step. Wait for its action."
            )
        is_late_reward = step.agent in move.joined and not step.ends
        if not (step.acts or step.agent in move.playing or is_late_reward):
            raise Conflict(
                "agent is paid or ended, but has not joined. Send its observation first."
            )
        move.steps.append(step)

    def _play(self, move: _Move) -> Copy | None:
        """Makes the move its copy's newest row. Returns the copy, unless its episode has ended."""
        if move.number not in self._open:
            spare = self._spare
            self._open[move.number] = spare.pop() if spare else self._batcher.make_copy()
        copy = self._open[move.number]
        if move.is_first:
            self._batcher.begin(copy)
        taken = move.steps[0].action_taken
        if taken is not None and copy.streams.buffer:
            copy.streams.buffer.correct(0, taken[0])
        ending, reward = copy.remote.write(move.steps, move.is_first)
        flags = np.array([FIRST if move.is_first else ending], np.uint8)
        copy.streams.observe(copy.remote.observations, flags, reward)
        if not ending & FINAL:
            return copy
        self._spare.append(self._open.pop(move.number))
        return None
