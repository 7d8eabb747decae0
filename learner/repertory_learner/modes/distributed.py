"""The first learner of a group leads. The others only fetch, update and publish when it says.

So they need no run folder, and every decision is made once. Gradients meet in the optimiser.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from repertory.agent.acting import encode
from repertory.errors import InputError, RunError, error_for
from repertory.extend.interface import Clock
from repertory.planning.resolve import stored_plan
from repertory.runs.checkpoint import Checkpoint
from repertory.runs.folder import RunFolder
from repertory.transport.rpc import Client
from repertory.v1.experience_pb2 import Report
from repertory.v1.replay_pb2 import Fetch, OpenRunResponse
from repertory.v1.run_pb2 import Attributes
from repertory_learner.group import LearnerGroup, Message
from repertory_learner.modes.online import OnlineSource
from repertory_learner.modes.shards import Opened, Shards
from repertory_learner.modes.source import News
from repertory_learner.training import Training

_OPENED = ("next_report", "dropped_blocks", "stored_rows", "acknowledged_steps", "owed_fetches")


class Leader(OnlineSource):
    def __init__(self, training: Training, shards: Shards, group: LearnerGroup) -> None:
        super().__init__(training, shards)
        self._group = group
        self._roll_backs: int | None = None

    def take_up(self, folder: RunFolder) -> None:
        """Each learner gets equally many windows, so that all make the same number of updates."""
        super().take_up(folder)
        if self.left is not None:
            size = self._group.size
            padding = np.zeros((-len(self.left) % size, self.left.shape[1]), self.left.dtype)
            windows = np.concatenate([self.left, padding])
            self._share_state()
            self._tell("take_up", windows.tobytes())
            self.left = windows[::size]
            self._answers()

    def halt(self) -> None:
        if not self._is_halted:
            self._tell("halt")
            super().halt()
            self._answers()

    def drain_shards(self) -> list[Report]:
        self._share_state()
        self._tell("drain")
        reports = super().drain_shards()
        for answer in self._answers():
            length = answer.values["length"]
            reports += Fetch.FromString(answer.payload[:length]).reports
            self._add_left(answer.payload[length:])
        return reports

    def open(self, epoch: int, next_reports: Sequence[int], is_first: bool) -> Opened | None:
        self._share_state()
        self._tell("open", epoch=epoch, next_reports=list(next_reports), is_first=is_first)
        opened = super().open(epoch, next_reports, is_first)
        for answer in self._answers():
            theirs = answer.values["opened"]
            if opened is None or theirs is None:
                opened = None
            else:
                opened |= {int(shard): OpenRunResponse(**keys) for shard, keys in theirs.items()}
        return opened

    def poll(self, is_wanted: bool) -> News:
        self._tell("poll", is_wanted=is_wanted)
        news = super().poll(is_wanted)
        for answer in self._answers():
            news.reports += Fetch.FromString(answer.payload).reports
            news.has_batch &= answer.values["has_batch"]
            news.is_broken |= answer.values["is_broken"]
            news.owed_fetches = min(news.owed_fetches, answer.values["owed_fetches"])
        return news

    def has_only_spare(self) -> bool:
        self._tell("has_only_spare")
        ours = super().has_only_spare()
        theirs = [answer.values["has_only_spare"] for answer in self._answers()]
        return ours and all(theirs)

    def learn(self, clock: Clock) -> None:
        self._share_state()
        values = {"clock": dataclasses.asdict(clock), "evaluations": self._training.new_evaluations}
        self._tell("learn", encode(self._training.normalizer.state), **values)
        super().learn(clock)
        ours = _checksum(self._training)
        if any(answer.values["checksum"] != ours for answer in self._answers()):
            raise RunError(
                "The learners' weights have come apart. With several learners, an algorithm must "
                "change its parameters only through repertory.extend.Adam."
            )

    def assign(self, attributes: Attributes) -> None:
        self._share_state()
        self._tell("assign", attributes.SerializeToString())
        super().assign(attributes)
        self._answers()

    def _share_state(self) -> None:
        """At the start, and after a roll-back."""
        if self._roll_backs != self._training.roll_backs:
            self._roll_backs, saved = self._training.roll_backs, self._training.checkpoint()
            keys = {"config": saved.config, "spaces": saved.spaces, "counters": saved.counters}
            self._tell("adopt", encode(saved.tensors), run_id=self.shards.run_id, **keys)

    def _tell(self, command: str, payload: bytes = b"", **values: Any) -> None:
        self._group.tell(Message({"command": command, **values}, payload))

    def _answers(self) -> list[Message]:
        answers = self._group.collect()
        for answer in answers:
            if "error" in answer.values:
                raise error_for(answer.values["exit_status"], answer.values["error"])
        return answers


def dismiss(group: LearnerGroup) -> None:
    if group.size > 1:
        group.tell(Message({"command": "stop"}))


class FollowingLearner:
    """Any learner of a group but the first."""

    _training: Training

    def __init__(
        self, group: LearnerGroup, clients: Sequence[Client], device: torch.device
    ) -> None:
        self._group = group
        self._clients = {shard: clients[shard] for shard in group.shards(len(clients))}
        self._device = device
        self._source: OnlineSource | None = None

    def run(self) -> None:
        while (message := self._group.listen()).values["command"] != "stop":
            command = message.values.pop("command")
            if command == "adopt":
                self._adopt(message)
                continue
            try:
                answer = self._execute(command, message)
            except (InputError, RunError) as error:
                answer = Message({"error": str(error), "exit_status": error.exit_status})
            self._group.answer(answer)
        if self._source:
            self._source.close()

    def _adopt(self, message: Message) -> None:
        run_id = message.values.pop("run_id")
        parts = Checkpoint.parts_in(safetensors.numpy.load(message.payload))
        saved = Checkpoint(parts=parts, **message.values)
        if self._source:
            self._training.roll_back(saved)
            return
        plan = stored_plan(saved.config, saved.spaces)
        self._training = Training(plan, self._device, saved)
        torch.manual_seed(hash((plan.config.seed, saved.counters["version"], self._group.rank)))
        self._source = OnlineSource(self._training, Shards(self._training, run_id, self._clients))

    def _execute(self, command: str, message: Message) -> Message:
        assert self._source is not None
        if command == "open":
            self._source.close()
            opened = self._source.open(**message.values)
            plain = {s: {k: getattr(r, k) for k in _OPENED} for s, r in (opened or {}).items()}
            return Message({"opened": plain or None})
        if command == "assign":
            self._source.assign(Attributes.FromString(message.payload))
            return Message({})
        if command == "halt":
            self._source.halt()
            return Message({})
        if command == "has_only_spare":
            return Message({"has_only_spare": self._source.has_only_spare()})
        if command == "take_up":
            windows = self._training.plan.layout.windows(message.payload)
            self._source.left = windows[self._group.rank :: self._group.size]
            return Message({})
        if command == "drain":
            reports = Fetch(reports=self._source.drain_shards()).SerializeToString()
            left, self._source.left = self._source.left, None
            rows = b"" if left is None else left.tobytes()
            return Message({"length": len(reports)}, reports + rows)
        if command == "poll":
            news = self._source.poll(**message.values)
            reports = Fetch(reports=news.reports).SerializeToString()
            return Message({k: v for k, v in vars(news).items() if k != "reports"}, reports)
        clock = Clock(**message.values["clock"])
        self._training.new_evaluations = message.values["evaluations"]
        self._training.normalizer.adopt(safetensors.numpy.load(message.payload))
        self._training.told_progress = clock.progress
        self._source.learn(clock)
        return Message({"checksum": _checksum(self._training)})


def _checksum(training: Training) -> int:
    """Of the parameters' bits, as whole numbers, whose sum does not depend on its order."""
    parameters = training.trainer.parameters()
    sums = [p.detach().float().view(torch.int32).sum() for p in parameters]
    return int(torch.stack(sums).sum())
