"""The gRPC face of the desk. proto/repertory/v1/acting.proto documents each call."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import partial
from typing import Any

import grpc

from repertory.service.health import PROBES
from repertory.transport.grpc_server import Context, listening, until_one_ends
from repertory.transport.refusals import Refusal, Unavailable
from repertory.transport.server_auth import Gate
from repertory.v1 import acting_pb2 as pb
from repertory.v1.acting_pb2_grpc import add_ActingServiceServicer_to_server
from repertory_actor import metrics
from repertory_actor.outside.batcher import Desk
from repertory_actor.outside.call import Caller

log = logging.getLogger(__name__)

SERVICE_NAME = pb.DESCRIPTOR.services_by_name["ActingService"].full_name
MAX_CALLS = 1024
MAX_BYTES = 64 * 2**20

_GOODBYE_SECONDS = 1.0
_REMINDER_SECONDS = 10.0


class ActingService:
    def __init__(self) -> None:
        self.desk: Desk | None = None
        self._has_desk = asyncio.Event()
        self._unhindered_at = time.monotonic()

    def open(self, desk: Desk) -> None:
        self.close(Unavailable("The run has changed. Call again."))
        self.desk = desk
        self._has_desk.set()

    def close(self, refusal: Refusal | None) -> None:
        if self.desk:
            self.desk.close(refusal)

    def tick(self) -> None:
        """Called a few times a second, and whenever there is news."""
        PROBES.beat(is_ready=self.desk is not None)
        if self.desk:
            self.desk.advance()
            metrics.CALLS.set(self.desk.calls)
        if not (hindrance := self.desk and self.desk.hindrance):
            self._unhindered_at = time.monotonic()
        elif time.monotonic() - self._unhindered_at > _REMINDER_SECONDS:
            log.warning("The simulators wait for %s.", hindrance)
            self._unhindered_at = time.monotonic()

    async def Describe(self, request: object, context: Context) -> pb.DescribeResponse:
        desk = await self._desk()
        return pb.DescribeResponse(agents=desk.reader.descriptions(), is_training=bool(desk.depot))

    async def Act(self, requests: object, context: Context) -> None:
        desk = await self._desk()
        try:
            await until_one_ends(self._converse(desk, context), desk.is_closed.wait())
            refusal = desk.refusal
        except Refusal as error:
            log.warning("Refused a simulator: %s", refusal := error)
        if refusal:
            await context.abort(refusal.code, str(refusal))

    async def _converse(self, desk: Desk, context: Context) -> None:
        with closing(Caller(desk)) as caller:
            while (request := await context.read()) is not grpc.aio.EOF:
                await context.write(await caller.answer(request))

    async def _desk(self) -> Desk:
        await self._has_desk.wait()
        assert self.desk is not None
        return self.desk


@asynccontextmanager
async def acting_service(listen: str, gate: Gate) -> AsyncIterator[tuple[ActingService, str]]:
    """Yields the address too, in which port 0 has been filled in."""
    service: Any = ActingService()
    add = partial(add_ActingServiceServicer_to_server, service)
    limits = (MAX_CALLS, MAX_BYTES, _GOODBYE_SECONDS)
    async with listening(listen, gate, SERVICE_NAME, add, *limits) as listener:
        await listener.set_health(True)
        try:
            yield service, listener.address
        finally:
            service.close(Unavailable("This actor is stopping. Call again."))
