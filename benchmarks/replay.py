"""What the replay service and Redis cost together, on a full table of 224-byte rows."""

import statistics
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np
import psutil
import redis

from benchmarks.common import cpu_seconds, redis_server, replay_service, running
from benchmarks.replay_load import ROW_BYTES, Load, block_rows, td3_plan
from benchmarks.tables import header, row
from repertory.rpc import free_address

SECONDS, REPEATS, ROWS = 4, 3, 1_000_000
# Rows sampled for each row inserted, and rows in a fetch. One side's cost is nearly all.
INSERTING, SAMPLING = (0.01, 64), (256, 8192)


def for_seconds(seconds=SECONDS):
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() > deadline


def per_cpu_second(work, *processes):
    """The median of a few runs of `work`, which returns how many rows it handled."""
    rates = []
    for _ in range(REPEATS):
        before = cpu_seconds(*processes)
        rates.append(work() / (cpu_seconds(*processes) - before))
    return statistics.median(rates)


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
        self.processes, self.url = (service, server), url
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


def bare_inserts(layout):
    """The same bytes in the same messages, but with no answers, credit, checks or reports."""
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
        return per_cpu_second(work, service, server)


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

        return per_cpu_second(work, server, psutil.Process())


def compare(name, ours, theirs):
    row(name, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}×")


def run():
    header("Measure", "Repertory", "Baseline", "Ratio")
    with full_table({}) as table:
        inserts, samples = table.inserts(), table.samples()
        at_rest, peak = table.memory_at_rest_and_in_a_rewrite()
    compare(
        "Rows inserted per CPU-second, against a bare stream",
        inserts,
        bare_inserts(td3_plan({}).layout),
    )
    reads = pipelined_reads()
    compare("Transitions sampled per CPU-second, against pipelined reads", samples, reads)
    with full_table({"replay.prioritized": True}) as table:
        compare("The same by priority, with new priorities sent back", table.samples(), reads)
    compare(
        "Bytes added per stored step, against its raw bytes",
        (at_rest - table.empty_memory) / ROWS,
        ROW_BYTES,
    )
    compare("The same with the idle processes counted", at_rest / ROWS, ROW_BYTES)
    compare("The same at the peak while Redis rewrites its file", peak / ROWS, ROW_BYTES)

    for streams, length in [(4, 16), (64, 64)]:
        settings = {"collect": {"streams": streams, "slots": 4, "block_length": length}}
        with full_table(settings) as table:
            ours = table.inserts()
        name = f"Rows inserted with {streams} streams and blocks of {length}"
        compare(name, ours, bare_inserts(td3_plan(settings).layout))
    with full_table({"replay.rows": ROWS // 10}) as table:
        compare("Rows inserted, against a table a tenth the size", inserts, table.inserts())
        compare("Transitions sampled, against a table a tenth the size", samples, table.samples())
    rates = []
    for writers in (200, 20):
        with full_table(
            {
                "collect": {"streams": 16 * writers, "slots": writers, "block_length": 16},
                "algo.updates_per_step": 0.01,
            },
            writers,
        ) as table:
            rates.append(table.inserts())
    compare("Rows inserted by 200 writers of 16 streams, against 20", *rates)
