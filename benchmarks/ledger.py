"""Accounts for every block that a run acknowledged, from logs written with REPERTORY_LOG_BLOCKS.

What the actors were told is compared with what Redis holds in the end, or for a queue with what the
learner counted and the replay service flushed. A block is known by the checksum of its rows, since
its position in the log is a matter of when it arrived.
"""

import itertools
import re
import subprocess
import zlib
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from benchmarks.common import BIN, scratch
from repertory.extend import Need
from repertory.planning.resolve import stored_plan
from repertory.runs.checkpoint import starting_point
from repertory.runs.folder import RunFolder

ROUNDS_AHEAD = 2
_RECEIPT = r"RECEIPT_(?:STORED|DUPLICATE) epoch (\d+) slot (\d+) round (\d+) crc (\d+)"
_PLACED = r"PLACED epoch (\d+) position (\d+) crc (\d+)"
_COUNTED = r"COUNTED epoch (\d+) shard (\d+) position (\d+)"


class Block(NamedTuple):
    epoch: int
    slot: int
    round: int
    crc: int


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
    if Need.GENERATIONS in plan.mode.provides:
        return Ledger(0, 0, Counter(), 0)
    blocks = {
        Block(*numbers): log.name
        for log in sorted(path.glob("logs/actor-*.log"))
        for numbers in _found(_RECEIPT, [log])
    }
    if plan.layout.is_queue:
        return _of_queue(path, blocks)
    return _of_buffer(path, blocks, plan.layout, getattr(plan.config.collect, "balanced", True))


def _of_buffer(path, blocks, layout, is_balanced):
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
        if b["flags"].any()  # At a stop, the service fills gaps with padding of its own.
    )
    # Where slots take turns, a block is in Redis but cannot be read until all before it are there.
    last, ends = max(block.epoch for block in blocks), Counter()
    for block in blocks:
        if block.crc in held:
            ends[blocks[block], block.slot] = max(ends[blocks[block], block.slot], block.round)
    newest = max(ends.values(), default=0)

    def is_beyond_a_gap(block):
        ahead = block.round - ends.get((blocks[block], block.slot), newest - 1)
        return is_balanced and block.epoch == last and 0 < ahead <= ROUNDS_AHEAD

    lost = Counter(b.epoch for b in blocks if b.crc not in held and not is_beyond_a_gap(b))
    return Ledger(len(blocks), 0, lost, held.total() - len(held))


def _of_queue(path, blocks):
    crcs = {
        (epoch, int(log.stem.partition("-")[2] or 0), position): crc
        for log in path.glob("logs/replay*.log")
        for epoch, position, crc in _found(_PLACED, [log])
    }
    places = _found(_COUNTED, path.glob("logs/learner.log"))
    if unknown := set(places) - set(crcs):
        raise RuntimeError(
            f"The learner counted (epoch, shard, position) {min(unknown)}, but the replay service "
            "logged no `PLACED epoch E position P crc C` for it."
        )
    counted = Counter((place[0], crcs[place]) for place in places)
    flushes = _found(r"Opened epoch (\d+) .* flushing (\d+)", path.glob("logs/replay*.log"))
    uncounted = Counter(block.epoch for block in blocks if (block.epoch, block.crc) not in counted)
    epochs, lost = sorted({block.epoch for block in blocks}), Counter()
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
