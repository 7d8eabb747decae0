"""Small tables whose rows say where they belong."""

import numpy as np

from repertory.experience.layout import Layout
from repertory.experience.rows import STEP
from repertory.v1 import experience_pb2 as pb
from repertory.v1.run_pb2 import RunSpec

STREAMS, LENGTH = 2, 4
BLOCK_ROWS = STREAMS * LENGTH


def layout_of(sampler, slots, window, windows, limiter, padding=0, rows=10**6, size=2**28):
    fields = [("position", "uint32", []), ("place", "uint32", []), ("x", "float32", [1 + padding])]
    spec = pb.TableSpec(
        name="t",
        fields=[
            pb.Field(name=n, dtype=d, shape=s) for n, d, s in [*fields, ("flags", "uint8", [])]
        ],
        window=pb.Window(length=window, lookahead=1, stride=1),
        block_streams=STREAMS,
        block_length=LENGTH,
        sampler=sampler,
        max_rows=rows,
        max_bytes=size,
        limiter=limiter,
        fetch_windows=windows,
    )
    return Layout(spec, slots)


def queue(slots=2, lag=1, **budgets):
    limiter = pb.Limiter(ratio=1, band=(1 + lag) * slots * BLOCK_ROWS)
    return layout_of(pb.SAMPLER_FIFO, slots, LENGTH, slots * STREAMS, limiter, **budgets)


def buffer(slots=2, windows=16, ratio=1.0, warmup=0, **budgets):
    """With the narrowest band that is allowed."""
    band = windows + ratio * slots * BLOCK_ROWS
    limiter = pb.Limiter(ratio=ratio, warmup_steps=warmup, band=band)
    return layout_of(pb.SAMPLER_UNIFORM, slots, 1, windows, limiter, **budgets)


def spec_of(layout, run_id="run", lease_seconds=60):
    return RunSpec(id=run_id, slots=layout.slots, tables=[layout.spec], lease_seconds=lease_seconds)


def block(layout, slot, sequence, steps=BLOCK_ROWS, x=0.0, **identity):
    """The first `steps` of its new rows are steps."""
    rows = np.zeros((STREAMS, LENGTH + 1), layout.dtype)
    rows["position"] = sequence * layout.slots + slot
    rows["place"] = np.arange(rows.size).reshape(rows.shape)
    rows["x"] = x
    rows["flags"][:, :LENGTH] = STEP * (np.arange(BLOCK_ROWS) < steps).reshape(STREAMS, LENGTH)
    return pb.Block(slot=slot, sequence=sequence, rows=rows.tobytes(), **identity)
