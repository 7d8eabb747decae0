"""The gRPC face of the batcher. proto/repertory/v1/acting.proto documents each call."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from typing import Any

import grpc

from repertory.service.health import PROBES
from repertory.transport.grpc_server import Context, listening, until_one_ends
from repertory.transport.refusals import Conflict, Refusal, Unavailable
from repertory.transport.server_auth import ServerAuth
from repertory.v1 import acting_pb2 as pb
from repertory.v1.acting_pb2_grpc import add_ActingServiceServicer_to_server
from repertory_actor import metrics
from repertory_actor.outside.batcher import InferenceBatcher
from repertory_actor.outside.call import SimulatorCall

log = logging.getLogger(__name__)

SERVICE_NAME = pb.DESCRIPTOR.services_by_name["ActingService"].full_name
MAX_CALLS = 1024
MAX_BYTES = 64 * 2**20

_GOODBYE_SECONDS = 1.0
_REMINDER_SECONDS = 10.0
_POLL_SECONDS = 1.0


class ActingService:
    def __init__(self) -> None:
        self.batcher: InferenceBatcher | None = None
        self._has_batcher = asyncio.Event()
        self._unhindered_at = time.monotonic()
        self._ticked = asyncio.Event()
        self._run_id = ""

    def open(self, batcher: InferenceBatcher, run_id: str = "") -> None:
        self.close(Unavailable("The run has changed. Call again."))
        self.batcher, self._run_id = batcher, run_id
        self._has_batcher.set()

    def close(self, refusal: Refusal | None) -> None:
        if self.batcher:
            self.batcher.close(refusal)
        self._wake_devices()

    def tick(self) -> None:
        """Answers simulators that can now go on. Call it a few times a second, and on any news."""
        PROBES.beat(is_ready=self.batcher is not None)
        if self.batcher:
            self.batcher.advance()
            metrics.CALLS.set(self.batcher.calls)
        self._wake_devices()
        waits_for = self.batcher.waits_for if self.batcher else ""
        if not waits_for:
            self._unhindered_at = time.monotonic()
        elif time.monotonic() - self._unhindered_at > _REMINDER_SECONDS:
            log.warning("The simulators wait for %s.", waits_for)
            self._unhindered_at = time.monotonic()

    async def Describe(self, request: object, context: Context) -> pb.DescribeResponse:
        batcher = await self._batcher()
        agents = batcher.reader.descriptions()
        return pb.DescribeResponse(agents=agents, is_training=bool(batcher.writer))

    async def Act(self, requests: object, context: Context) -> None:
        batcher = await self._batcher()
        try:
            await until_one_ends(self._converse(batcher, context), batcher.is_closed.wait())
            refusal = batcher.refusal
        except Refusal as error:
            log.warning("Refused a simulator: %s", error)
            refusal = error
        if refusal:
            await context.abort(refusal.code, str(refusal))

    async def GetPolicy(
        self, request: pb.GetPolicyRequest, context: Context
    ) -> pb.GetPolicyResponse:
        async with self._for_device(request, context) as batcher:
            batcher.roster.hear(request)
            run_id, deadline = self._run_id, time.monotonic() + _POLL_SECONDS
            while not self._is_over(batcher):
                if batcher.weights:
                    news = batcher.downloads.news(request, batcher.weights)
                    is_new = news.weights_version != request.weights_version or news.graph
                    if is_new or news.weights or time.monotonic() > deadline:
                        news.run_id = run_id
                        return news
                await self._next_tick()
            batcher.roster.note_call(request.session, is_last=True)
        return pb.GetPolicyResponse(run_id=run_id, is_over=True)

    async def Record(self, request: pb.RecordRequest, context: Context) -> pb.RecordResponse:
        async with self._for_device(request, context) as batcher:
            if batcher.uploads is None or not request.run_id:
                raise Conflict("run_id must be that of a run which learns from what is sent.")
            while not (is_over := self._is_over(batcher)) and not batcher.take(request):
                await self._next_tick()
            response = batcher.uploads.response(request.session)
            batcher.roster.note_call(request.session, is_last=is_over or response.is_done)
        response.is_over = is_over
        return response

    @asynccontextmanager
    async def _for_device(
        self, request: pb.GetPolicyRequest | pb.RecordRequest, context: Context
    ) -> AsyncIterator[InferenceBatcher]:
        batcher, run_id = await self._batcher(), request.run_id
        try:
            if run_id and run_id != self._run_id:
                raise Conflict(
                    f"This device has the policy of run {run_id:.80}, and the actor now serves "
                    "another. Resume that run, or start the device again."
                )
            yield batcher
        except Refusal as refusal:
            batcher.roster.note_call(request.session, is_last=batcher.is_closed.is_set())
            await context.abort(refusal.code, str(refusal))

    def _is_over(self, batcher: InferenceBatcher) -> bool:
        """Whether the run has finished. Raises the refusal, if calls end for another reason."""
        if batcher.refusal:
            raise type(batcher.refusal)(str(batcher.refusal))
        return batcher.is_closed.is_set()

    def _wake_devices(self) -> None:
        self._ticked.set()
        self._ticked = asyncio.Event()

    async def _next_tick(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._ticked.wait(), _POLL_SECONDS)

    async def _converse(self, batcher: InferenceBatcher, context: Context) -> None:
        with closing(SimulatorCall(batcher, context.peer())) as call:
            while (request := await context.read()) is not grpc.aio.EOF:
                await context.write(await call.answer(request))

    async def _batcher(self) -> InferenceBatcher:
        await self._has_batcher.wait()
        assert self.batcher is not None
        return self.batcher


@asynccontextmanager
async def acting_service(listen: str, auth: ServerAuth) -> AsyncIterator[tuple[ActingService, str]]:
    """Serves until the block ends, and yields the service and its address, with its port."""
    service: Any = ActingService()
    add = partial(add_ActingServiceServicer_to_server, service)
    limits = (MAX_CALLS, MAX_BYTES, _GOODBYE_SECONDS)
    async with listening(listen, auth, SERVICE_NAME, add, *limits) as listener:
        await listener.set_health(True)
        log.info("Simulators connect to %s", listener.address)
        try:
            yield service, listener.address
        finally:
            service.close(Unavailable("This actor is stopping. Call again."))
