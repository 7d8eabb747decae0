"""How long a simulator waits for an action, beside a gRPC call that does nothing."""

import asyncio
import statistics
import sys
import time
from functools import partial

import grpc
import numpy as np

from benchmarks.common import BIN, running, scratch, train_command
from benchmarks.tables import header, row
from repertory.transport.rpc import free_address
from repertory.v1 import acting_pb2 as pb
from repertory.v1.acting_pb2_grpc import ActingServiceStub

SECONDS = 3
ROUNDS = 3
SPACES = {"observation": {"type": "Box", "shape": 8}, "action": {"type": "Discrete", "n": 4}}


async def empty_server(address):
    async def call(request, context):
        return b""

    async def stream(requests, context):
        while await context.read() is not grpc.aio.EOF:
            await context.write(b"")

    methods = {
        "Call": grpc.unary_unary_rpc_method_handler(call),
        "Stream": grpc.stream_stream_rpc_method_handler(stream),
    }
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("Empty", methods)])
    server.add_insecure_port(address)
    await server.start()
    await server.wait_for_termination()


def empty_call(channel):
    return partial(channel.unary_unary("/Empty/Call"), b"", wait_for_ready=True)


def empty_exchange(channel):
    call = channel.stream_stream("/Empty/Stream")(wait_for_ready=True)

    async def exchange():
        await call.write(b"")
        await call.read()

    return exchange


def acting(channel):
    """Episodes of 200 steps, with eight numbers as a plain list."""
    call, count = ActingServiceStub(channel).Act(wait_for_ready=True), 0

    async def exchange():
        nonlocal count
        seen, age = pb.Tensor(values=[count % 7] * 8), count % 200
        steps = [pb.Step(observation=seen, reward=1, terminated=not age)] * bool(count)
        steps += [pb.Step(observation=seen, first=True)] * (not age)
        count += 1
        await call.write(pb.ActRequest(steps=steps))
        assert (await call.read()).actions

    return exchange


async def measure(address, kind, clients):
    """Each client has a connection of its own, and asks again as soon as it is answered."""
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    channels = [grpc.aio.insecure_channel(address, options) for _ in range(clients)]
    exchanges, waits = [kind(channel) for channel in channels], []
    await asyncio.gather(*(exchange() for exchange in exchanges))
    end = time.perf_counter() + SECONDS

    async def keep_asking(exchange):
        while (started := time.perf_counter()) < end:
            await exchange()
            waits.append(time.perf_counter() - started)

    await asyncio.gather(*map(keep_asking, exchanges))
    await asyncio.gather(*(channel.close() for channel in channels))
    return *np.percentile(waits, [50, 99]) * 1000, len(waits) / SECONDS


def report(title, address, kind, baseline):
    for clients in (1, 16, 128):
        results = [asyncio.run(measure(address, kind, clients)) for _ in range(ROUNDS)]
        median, worst, rate = map(statistics.median, zip(*results, strict=True))
        ratio = median / baseline.setdefault(clients, median)
        row(title, clients, f"{median:.2f}", f"{worst:.2f}", f"{rate:,.0f}", f"{ratio:.2f}×")


def run():
    header("Call", "Clients", "Median, ms", "99th percentile, ms", "A second", "Median's ratio")
    address, baseline = free_address(), {}
    with running(sys.executable, "-m", "benchmarks.acting", address):
        report("Empty call", address, empty_call, baseline)
        report("Empty message on a stream", address, empty_exchange, baseline)
    with scratch() as out:
        command = train_command(None, out, 0, {"env.spaces": SPACES, "collect.streams": 128})
        with running(*command, "--listen", address):
            report("`Act`, training PPO", address, acting, baseline)
        with running(BIN / "repertory", "serve", out, "--listen", address):
            report("`Act`, under `repertory serve`", address, acting, baseline)


if __name__ == "__main__":
    asyncio.run(empty_server(sys.argv[1]))
