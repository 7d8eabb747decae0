"""The gRPC face of the hub. proto/repertory/v1/replay.proto documents each call."""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeAlias

import grpc
import redis

from repertory.v1 import replay_pb2 as pb
from repertory_replay import metrics
from repertory_replay.errors import Malformed, NoRoom, Refusal, Silent, Unavailable
from repertory_replay.hub import Hub, Member
from repertory_replay.run import Run
from repertory_replay.status import Reporter

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"

_RECEIPT_SECONDS = 0.04
_MAX_UNSENT_RECEIPTS = 2**20


class ReplayService:
    def __init__(self, hub: Hub, reporter: Reporter) -> None:
        self._hub = hub
        self._reporter = reporter

    async def OpenRun(self, request: pb.OpenRunRequest, context: Context) -> pb.OpenRunResponse:
        async with self._refusals(context):
            if (table := self._hub.open(request).table) is None:
                return pb.OpenRunResponse()
            return pb.OpenRunResponse(
                next_report=table.acknowledged,
                dropped_blocks=table.dropped_blocks,
                stored_rows=table.stored_blocks * table.layout.block_rows,
            )

    async def Learn(self, requests: AsyncIterator[pb.LearnRequest], context: Context) -> None:
        async with self._refusals(context):
            first = await anext(requests, pb.LearnRequest())
            if not first.HasField("epoch"):
                raise Malformed("epoch must be set in the first request")
            run = self._hub.run_in(first.epoch)
            run.attach_learner()
            try:
                run.hear(first)
                await _until_one_ends(self._hear_learner(run, requests), self._feed(run, context))
            finally:
                run.has_learner = False

    async def RunJobs(self, request: pb.RunJobsRequest, context: Context) -> pb.RunJobsResponse:
        return pb.RunJobsResponse(results=await self._hub.run_jobs(request))

    async def CloseRun(self, request: pb.CloseRunRequest, context: Context) -> pb.CloseRunResponse:
        async with self._refusals(context):
            self._hub.close(request)
            return pb.CloseRunResponse()

    async def Attend(self, requests: AsyncIterator[pb.AttendRequest], context: Context) -> None:
        async with self._refusals(context):
            first = await anext(requests, pb.AttendRequest())
            if not first.actor_id:
                raise Malformed("actor_id must be set")
            member = self._hub.join(first)
            try:
                await _until_one_ends(
                    self._hear_actor(member, requests),
                    self._assign(member, context),
                    self._expire(member),
                )
            finally:
                self._hub.leave(member)

    async def Insert(self, requests: AsyncIterator[pb.InsertRequest], context: Context) -> None:
        # A message costs a fifth as much as storing a small request, and no writer waits for its
        # receipts to go on. So they are sent in bunches.
        receipts: list[pb.Receipt.ValueType] = []
        news = asyncio.Event()

        async def store() -> None:
            async for request in requests:
                receipts.extend(self._hub.insert(request))
                news.set()
                if len(receipts) > _MAX_UNSENT_RECEIPTS:
                    raise NoRoom("Too many receipts are unread. Read the responses.")
            while news.is_set():
                await asyncio.sleep(_RECEIPT_SECONDS)

        async def answer() -> None:
            while await news.wait():
                await asyncio.sleep(_RECEIPT_SECONDS)
                await context.write(response := pb.InsertResponse(receipts=receipts))
                del receipts[: len(response.receipts)]
                if not receipts:
                    news.clear()

        async with self._refusals(context):
            await _until_one_ends(store(), answer())

    async def GetStatus(self, request: object, context: Context) -> pb.GetStatusResponse:
        return self._reporter.status()

    async def _hear_learner(self, run: Run, requests: AsyncIterator[pb.LearnRequest]) -> None:
        async for request in requests:
            if run.ended_by:
                raise run.ended_by
            run.hear(request)
            if request.HasField("weights"):
                self._hub.announce_weights()
            self._hub.announce_credit()

    async def _feed(self, run: Run, context: Context) -> None:
        while not (run.ended_by or run.failure):
            if run.table and not run.outcome and (fetch := run.table.fetch()):
                metrics.SAMPLED_ROWS.inc(run.table.layout.fetch_rows if fetch.rows else 0)
                await context.write(pb.LearnResponse(fetch=fetch))
            else:
                run.learner_wake.clear()
                await run.learner_wake.wait()
        if run.ended_by:
            raise run.ended_by
        await context.write(pb.LearnResponse(failure=run.failure))

    async def _hear_actor(self, member: Member, requests: AsyncIterator[pb.AttendRequest]) -> None:
        async for heartbeat in requests:
            if self._hub.is_current(member):
                self._hub.hear(member, heartbeat)

    async def _assign(self, member: Member, context: Context) -> None:
        while self._hub.is_current(member):
            member.wake.clear()
            await context.write(self._hub.assignment(member))
            await member.wake.wait()
        raise Unavailable("This actor has connected again.")

    async def _expire(self, member: Member) -> None:
        while True:
            await asyncio.sleep(1)
            run = self._hub.run
            if run and time.monotonic() - member.last_heard > run.spec.lease_seconds:
                raise Silent(f"No heartbeat came for {run.spec.lease_seconds:g} seconds.")

    @asynccontextmanager
    async def _refusals(self, context: Context) -> AsyncIterator[None]:
        try:
            yield
        except redis.RedisError as error:
            refusal = self._hub.lose_redis(error)
            await context.abort(refusal.code, str(refusal))
        except Refusal as refusal:
            await context.abort(refusal.code, str(refusal))


async def _until_one_ends(*coroutines: Coroutine[Any, Any, None]) -> None:
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        if errors := [error for task in done if (error := task.exception())]:
            raise errors[0]
    finally:
        for task in tasks:
            task.cancel()
