"""What clients have asked of the learner, until it has answered."""

import asyncio
from collections import deque

from repertory.transport.refusals import Malformed, NoRoom, Unavailable
from repertory.v1 import replay_pb2 as pb

_MAX_UNANSWERED = 64


class Commands:
    def __init__(self) -> None:
        self._unsent: deque[pb.LearnResponse] = deque()
        self._answers: deque[asyncio.Future[pb.Saved]] = deque()

    def place(self, command: pb.LearnResponse) -> asyncio.Future[pb.Saved]:
        if len(self._answers) == _MAX_UNANSWERED:
            raise NoRoom(f"The learner has {_MAX_UNANSWERED} commands to answer. Wait for those.")
        self._unsent.append(command)
        self._answers.append(asyncio.get_running_loop().create_future())
        return self._answers[-1]

    def next(self) -> pb.LearnResponse | None:
        return self._unsent.popleft() if self._unsent else None

    def answer(self, saved: pb.Saved) -> None:
        if len(self._answers) == len(self._unsent):
            raise Malformed("saved is set, but no order is outstanding")
        if not (answer := self._answers.popleft()).cancelled():
            answer.set_result(saved)

    def abandon(self) -> None:
        self._unsent.clear()
        while self._answers:
            if not (answer := self._answers.popleft()).cancelled():
                answer.set_exception(Unavailable("The learner left before it had answered."))
