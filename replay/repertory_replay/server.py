"""The gRPC face of the coordinator. proto/repertory/v1/replay.proto documents each call."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import redis

from repertory.transport.grpc_server import Context, until_one_ends
from repertory.transport.refusals import Malformed, NoRoom, Refusal, Silent, Unavailable
from repertory.transport.weights import Weights
from repertory.v1 import replay_pb2 as pb
from repertory_replay import metrics
from repertory_replay.client_tables import ClientTables
from repertory_replay.coordinator import Coordinator, Member
from repertory_replay.run import ActiveRun
from repertory_replay.status import StatusReporter
from repertory_replay.turnstile import Turnstile
from repertory_replay.weights_calls import job_weights, stream_weights, whole_weights

_RECEIPT_SECONDS = 0.04
_DRAIN_SECONDS = 4.0
_DRAIN_POLL_SECONDS = 0.01
_MAX_UNSENT_RECEIPTS = 2**20


class ReplayService:
    def __init__(
        self, coordinator: Coordinator, reporter: StatusReporter, tables: ClientTables
    ) -> None:
        self._coordinator = coordinator
        self._reporter = reporter
        self._inserts, self._heartbeats = Turnstile(), Turnstile()
        self.OpenRun = self._unary(coordinator.open)
        self.CloseRun = self._unary(coordinator.close)
        self.CreateTable = self._unary(tables.create)
        self.DeleteTable = self._unary(tables.delete)
        self.Append = self._unary(tables.append)
        self.GetTable = self._unary(tables.describe)
        self.Sample = self._unary(tables.sample)
        self.ReadBlocks = self._unary(tables.read)

    async def Learn(self, requests: AsyncIterator[pb.LearnRequest], context: Context) -> None:
        async with self._refusals(context):
            first = await anext(requests, pb.LearnRequest())
            if not first.HasField("epoch"):
                raise Malformed("epoch must be set in the first request")
            run = self._coordinator.run_in(first.epoch)
            run.attach_learner()
            try:
                self._coordinator.hear_learner(run, first)
                await until_one_ends(self._hear_learner(run, requests), self._feed(run, context))
            finally:
                run.detach_learner()

    async def RunJobs(self, request: pb.RunJobsRequest, context: Context) -> pb.RunJobsResponse:
        weights = Weights.from_message(request.weights)
        return pb.RunJobsResponse(results=await self._coordinator.run_jobs(request.jobs, weights))

    async def OfferJobs(
        self, requests: AsyncIterator[pb.OfferJobsRequest], context: Context
    ) -> None:
        async with self._refusals(context):
            first = await anext(requests, pb.OfferJobsRequest())
            run = self._coordinator.run
            weights = await job_weights(run, first.weights_parts, requests, context)
            results = await self._coordinator.run_jobs(first.jobs, weights)
            await context.write(pb.OfferJobsResponse(results=results))

    async def GetWeights(
        self, request: pb.GetWeightsRequest, context: Context
    ) -> pb.GetWeightsResponse:
        async with self._refusals(context):
            return await whole_weights(self._coordinator.open_run(), request)

    async def StreamWeights(self, request: pb.StreamWeightsRequest, context: Context) -> None:
        async with self._refusals(context):
            await stream_weights(self._coordinator.open_run(), request, context)

    async def Attend(self, requests: AsyncIterator[pb.AttendRequest], context: Context) -> None:
        async with self._refusals(context):
            first = await anext(requests, pb.AttendRequest())
            if not first.actor_id:
                raise Malformed("actor_id must be set")
            member = self._coordinator.join(first)
            try:
                await until_one_ends(
                    self._hear_actor(member, requests),
                    self._assign(member, context),
                    self._expire(member),
                )
            finally:
                self._coordinator.leave(member)

    async def Insert(self, requests: AsyncIterator[pb.InsertRequest], context: Context) -> None:
        # A message costs a fifth as much as storing a small request, and no writer waits for its
        # receipts to go on. So they are sent in bunches.
        receipts: list[pb.Receipt.ValueType] = []
        arrivals: list[float] = []
        news = asyncio.Event()

        async def store() -> None:
            async for request in self._inserts.admit(requests):
                arrivals.append(time.monotonic())
                receipts.extend(self._coordinator.insert(request))
                news.set()
                if len(receipts) > _MAX_UNSENT_RECEIPTS:
                    raise NoRoom("Too many receipts are unread. Read the responses.")
            while news.is_set():
                await asyncio.sleep(_RECEIPT_SECONDS)

        async def answer() -> None:
            while await news.wait():
                await asyncio.sleep(_RECEIPT_SECONDS)
                held = time.monotonic() - arrivals[0] if arrivals else 0
                response = pb.InsertResponse(receipts=receipts, held_seconds=held)
                arrivals.clear()
                await context.write(response)
                del receipts[: len(response.receipts)]
                if not receipts:
                    news.clear()

        async with self._refusals(context):
            await until_one_ends(store(), answer())

    async def GetStatus(self, request: object, context: Context) -> pb.GetStatusResponse:
        return self._reporter.status()

    async def SaveCheckpoint(self, request: object, context: Context) -> pb.SaveCheckpointResponse:
        async with self._refusals(context):
            saved = await self._coordinator.open_run().ask_learner(pb.ORDER_SAVE)
            return pb.SaveCheckpointResponse(saved=saved)

    async def StopRun(self, request: object, context: Context) -> pb.StopRunResponse:
        async with self._refusals(context):
            saved = await self._coordinator.open_run().ask_learner(pb.ORDER_STOP)
            return pb.StopRunResponse(saved=saved)

    async def SetAttributes(
        self, request: pb.SetAttributesRequest, context: Context
    ) -> pb.SetAttributesResponse:
        async with self._refusals(context):
            saved = await self._coordinator.set_attributes(request.values)
            return pb.SetAttributesResponse(saved=saved)

    async def _hear_learner(self, run: ActiveRun, requests: AsyncIterator[pb.LearnRequest]) -> None:
        async for request in requests:
            if run.ended_by:
                raise run.ended_by
            self._coordinator.hear_learner(run, request)

    async def _feed(self, run: ActiveRun, context: Context) -> None:
        while not (run.ended_by or run.failure):
            if command := run.commands.next():
                await context.write(command)
            elif run.table and run.owes_leftovers:
                run.owes_leftovers = False
                await self._wait_for_last_steps(run)
                for leftovers in [*run.table.leftovers(), pb.Fetch()]:
                    await context.write(pb.LearnResponse(leftovers=leftovers))
            elif run.table and not run.outcome and (fetch := run.table.fetch()):
                size = len(fetch.rows)  # Each reading of the field copies it.
                metrics.SAMPLED_ROWS.inc(run.table.layout.fetch_rows if size else 0)
                run.fetches.sent(size)
                await context.write(_carrying(fetch))
            elif run.table and run.spare and not run.outcome and (fetch := run.spare.fetch()):
                metrics.SAMPLED_ROWS.inc(run.table.layout.fetch_rows)
                await context.write(_carrying(fetch, is_spare=True))
            else:
                run.learner_wake.clear()
                await run.learner_wake.wait()
        if run.ended_by:
            raise run.ended_by
        await context.write(pb.LearnResponse(failure=run.failure))

    async def _wait_for_last_steps(self, run: ActiveRun) -> None:
        deadline = time.monotonic() + _DRAIN_SECONDS
        while not self._coordinator.is_drained(run) and time.monotonic() < deadline:
            await asyncio.sleep(_DRAIN_POLL_SECONDS)
            if run.ended_by:
                raise run.ended_by

    async def _hear_actor(self, member: Member, requests: AsyncIterator[pb.AttendRequest]) -> None:
        async for heartbeat in self._heartbeats.admit(requests):
            if self._coordinator.is_current(member):
                self._coordinator.hear(member, heartbeat)
                metrics.count_hop("insert", heartbeat.inserts)

    async def _assign(self, member: Member, context: Context) -> None:
        while self._coordinator.is_current(member):
            member.wake.clear()
            await context.write(self._coordinator.assignment(member))
            await member.wake.wait()
        raise Unavailable("This actor has connected again.")

    async def _expire(self, member: Member) -> None:
        while True:
            await asyncio.sleep(1)
            run = self._coordinator.run
            if run and time.monotonic() - member.last_heard > run.spec.lease_seconds:
                raise Silent(f"No heartbeat came for {run.spec.lease_seconds:g} seconds.")
            if run and member.delivery.window.seconds_without_progress > run.spec.lease_seconds:
                raise Silent(f"No piece was confirmed for {run.spec.lease_seconds:g} seconds.")

    def _unary(self, answer: Callable[[Any], Any]) -> Callable[[Any, Context], Awaitable[Any]]:
        """Makes a call of a function from a request to its response."""

        async def call(request: Any, context: Context) -> Any:
            async with self._refusals(context):
                return answer(request)

        return call

    @asynccontextmanager
    async def _refusals(self, context: Context) -> AsyncIterator[None]:
        try:
            yield
        except redis.RedisError as error:
            refusal = self._coordinator.lose_redis(error)
            await context.abort(refusal.code, str(refusal))
        except Refusal as refusal:
            await context.abort(refusal.code, str(refusal))


def _carrying(fetch: pb.Fetch, is_spare: bool = False) -> pb.LearnResponse:
    """Given to the constructor, a fetch would be serialised and parsed, at four times the cost."""
    response = pb.LearnResponse()
    (response.spare_fetch if is_spare else response.fetch).CopyFrom(fetch)
    return response
