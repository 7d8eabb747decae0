"""Accounts for every block that a run acknowledged, from logs written with REPERTORY_LOG_BLOCKS.

What the actors were told is compared with what Redis holds in the end, or for a queue with what the
learner counted and the replay service flushed.
"""

import itertools
import re
import subprocess
import zlib
from collections import Counter
from dataclasses import dataclass

import numpy as np

from benchmarks.common import BIN, scratch
from repertory.planning.resolve import stored_plan
from repertory.runs.checkpoint import starting_point
from repertory.runs.folder import RunFolder


@dataclass
class Ledger:
    acknowledged: int
    flushed: int
    lost: Counter
    """By epoch."""
    doubled: int


def account(path):
    """The run must have stopped, and a buffer must not have begun to overwrite itself."""
    saved = starting_point(RunFolder(path))
    plan = stored_plan(saved.config, saved.spaces)
    if plan.trials:
        return Ledger(0, 0, Counter(), 0)
    layout, shards, blocks = plan.layout, plan.config.replay.shards, {}
    for log in path.glob("logs/actor-*.log"):
        shard = (int(log.stem.removeprefix("actor-")) - 1) % shards
        receipt = r"RECEIPT_(?:STORED|DUPLICATE) epoch (\d+) slot (\d+) round (\d+) crc (\d+)"
        for epoch, slot, round_, crc in _found(receipt, [log]):
            blocks[epoch, shard, round_ * layout.slots + slot, crc] = None
    return _of_queue(path, blocks) if layout.is_queue else _of_buffer(path, blocks, layout)


def _of_buffer(path, blocks, layout):
    with scratch() as folder:
        dump = [BIN / "repertory", "dump", path, "--to", folder / "rows.npz"]
        subprocess.run(dump, check=True, stdout=subprocess.DEVNULL)
        with np.load(folder / "rows.npz") as columns:
            rows = np.zeros(columns["flags"].shape, layout.dtype)
            for name in layout.dtype.names:
                rows[name] = columns[name]
    held = Counter(
        zlib.crc32(b.tobytes())
        for b in rows.reshape(-1, layout.spec.block_streams * layout.segment_rows)
    )
    # Blocks beyond a gap in the log are in Redis, but cannot be read until the gap is filled.
    ends = Counter()
    for _, shard, position, crc in blocks:
        if crc in held:
            ends[shard] = max(ends[shard], position)
    last = max(epoch for epoch, *_ in blocks)
    ahead = 2 * layout.slots
    lost = Counter(
        epoch
        for epoch, shard, position, crc in blocks
        if crc not in held and not (epoch == last and 0 < position - ends[shard] <= ahead)
    )
    return Ledger(len(blocks), 0, lost, held.total() - len(held))


def _of_queue(path, blocks):
    line = r"COUNTED epoch (\d+) shard (\d+) position (\d+)"
    counted = Counter(_found(line, path.glob("logs/learner.log")))
    flushes = _found(r"Opened epoch (\d+) .* flushing (\d+)", path.glob("logs/replay*.log"))
    uncounted = Counter(block[0] for block in blocks if block[:3] not in counted)
    epochs, lost = sorted({block[0] for block in blocks}), Counter()
    # What the last epoch leaves is flushed when the run is resumed.
    for epoch, following in itertools.pairwise(epochs):
        flushed = sum(count for opened, count in flushes if epoch < opened <= following)
        lost[epoch] = uncounted[epoch] - flushed
    flushed = sum(count for _, count in flushes)
    return Ledger(len(blocks), flushed, +lost, counted.total() - len(counted))


def _found(pattern, logs):
    return [
        tuple(map(int, groups)) for log in logs for groups in re.findall(pattern, log.read_text())
    ]
