"""What the replay service and Redis cost together, on a full table of 224-byte rows.

The table is TD3's default buffer, with a million rows, and is used over gRPC. Redis writes an
append-only file and syncs it every second. A rate is the median of five trials of three seconds, in
which Repertory and its baseline alternate.

Inserts count the CPU time of the service and Redis. Their baseline is a gRPC stream that writes the
same messages to Redis, with no acknowledgements, flow control or validation. Samples count the
reader's time too. Their baseline is one pipelined Redis read for each transition, from Python.
Memory is the proportional set size of the service and Redis.
"""

import statistics
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import grpc
import numpy as np
import psutil
import redis

from benchmarks.common import cpu_seconds, redis_server, replay_service, running
from benchmarks.replay_load import ROW_BYTES, Load, block_rows, td3_plan
from benchmarks.tables import header, row
from repertory.transport.rpc import free_address

SECONDS, REPEATS, ROWS = 3, 5, 1_000_000
# Rows sampled for each row inserted, and rows in a fetch. One side's cost is nearly all.
INSERTING, SAMPLING = (0.01, 64), (256, 8192)


def for_seconds(seconds=SECONDS):
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() > deadline


def per_cpu_second(work, *processes):
    """`work` returns how many rows it handled. The first process is Redis."""
    before, rows = cpu_seconds(*processes), work()
    while processes[0].children():  # A rewrite's time counts once it is over.
        time.sleep(0.05)
    return rows / (cpu_seconds(*processes) - before)


def memory(*processes):
    """Shared pages are counted once, which matters while Redis has forked."""
    total = 0
    for process in (member for root in processes for member in (root, *root.children())):
        try:
            total += process.memory_full_info().pss
        except psutil.NoSuchProcess:
            continue
    return total


class FullTable:
    def __init__(self, plan, writers, service, address, server, url):
        self.processes, self.url = (server, service), url
        self.load = Load(address, plan, writers)
        time.sleep(2)
        self.empty_memory = memory(*self.processes)
        self.load.run(INSERTING, lambda: self.load.inserted > 1.05 * plan.config.replay.rows)

    def inserts(self):
        def work():
            self.load.run(INSERTING, for_seconds())
            return self.load.inserted

        return per_cpu_second(work, *self.processes)

    def samples(self):
        def work():
            self.load.run(SAMPLING, for_seconds())
            return self.load.sampled

        return per_cpu_second(work, *self.processes, psutil.Process())

    def memory_at_rest_and_in_a_rewrite(self):
        client, peak = redis.Redis.from_url(self.url), 0

        def rewritten():
            nonlocal peak
            peak = max(peak, memory(*self.processes))
            return not client.info("persistence")["aof_rewrite_in_progress"]

        while not rewritten():
            time.sleep(0.1)
        at_rest = memory(*self.processes)
        client.bgrewriteaof()
        self.load.run(INSERTING, rewritten)
        return at_rest, peak


@contextmanager
def full_table(settings, writers=1):
    with redis_server(persist=True) as (server, url), replay_service(url) as (service, address):
        yield FullTable(td3_plan(settings), writers, service, address, server, url)


@contextmanager
def bare_inserts(settings):
    """The same bytes in the same messages, but with no answers, credit, checks or reports."""
    layout = td3_plan(settings).layout
    message, rows = block_rows(layout) * layout.slots, layout.block_rows * layout.slots
    address, script = free_address(), Path(__file__).with_name("bare_stream.py")
    with (
        redis_server(persist=True) as (server, url),
        running(sys.executable, script, address, url, str(ROWS // rows)) as service,
        grpc.insecure_channel(address) as channel,
    ):
        write = channel.stream_unary("/Bare/Write")

        def work():
            write((message for _ in range(ROWS // rows)), wait_for_ready=True)
            return ROWS // rows * rows

        work()
        yield partial(per_cpu_second, work, server, service)


@contextmanager
def pipelined_reads():
    """One read for each transition, of the same two rows, in pipelines of a whole fetch."""
    rng, page_rows, fetch = np.random.default_rng(0), 1000, 8192
    with redis_server(persist=True) as (server, url):
        client = redis.Redis.from_url(url)
        for page in range(ROWS // page_rows):
            client.set(f"page:{page}", rng.bytes((page_rows + 1) * ROW_BYTES))

        def work():
            count, done = 0, for_seconds()
            while not done():
                pipeline = client.pipeline(transaction=False)
                for index in rng.integers(ROWS, size=fetch).tolist():
                    page, start = index // page_rows, index % page_rows * ROW_BYTES
                    pipeline.getrange(f"page:{page}", start, start + 2 * ROW_BYTES - 1)
                count += len(b"".join(pipeline.execute())) // (2 * ROW_BYTES)
            return count

        yield partial(per_cpu_second, work, server, psutil.Process())


def compare(name, ours, theirs):
    row(name, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}×")


def in_turn(name, *measures):
    """A machine's speed drifts, so the two sides take turns."""
    rounds = [[measure() for measure in measures] for _ in range(REPEATS)]
    compare(name, *map(statistics.median, zip(*rounds, strict=True)))


def many_writers(count):
    collect = {"streams": 16 * count, "slots": count, "block_length": 16}
    return full_table({"collect": collect, "algo.updates_per_step": 0.01}, count)


def run():
    header("Measure", "Repertory", "Baseline", "Ratio")
    with full_table({}) as table:
        table.samples()  # So that the memory includes what serving a learner takes.
        at_rest, peak = table.memory_at_rest_and_in_a_rewrite()
        for name, used in [
            ("Bytes added per stored step, against its raw bytes", at_rest - table.empty_memory),
            ("The same with the idle processes counted", at_rest),
            ("The same at the peak while Redis rewrites its file", peak),
        ]:
            compare(name, used / ROWS, ROW_BYTES)
        with bare_inserts({}) as bare:
            in_turn("Rows inserted per CPU-second, against a bare stream", table.inserts, bare)
        with pipelined_reads() as reads, full_table({"replay.prioritized": True}) as prioritized:
            name = "Transitions sampled per CPU-second, against pipelined reads"
            in_turn(name, table.samples, reads)
            in_turn("The same by priority, with priorities sent back", prioritized.samples, reads)
        with full_table({"replay.rows": ROWS // 10}) as small:
            against = "against a table a tenth the size"
            in_turn(f"Rows inserted, {against}", table.inserts, small.inserts)
            in_turn(f"Transitions sampled, {against}", table.samples, small.samples)
    with many_writers(200) as many, many_writers(20) as few:
        in_turn("Rows inserted by 200 writers of 16 streams, against 20", many.inserts, few.inserts)
    for streams, length in [(4, 16), (64, 64)]:
        settings = {"collect": {"streams": streams, "slots": 4, "block_length": length}}
        with full_table(settings) as table, bare_inserts(settings) as bare:
            name = f"Rows inserted with {streams} streams and blocks of {length}"
            in_turn(name, table.inserts, bare)
