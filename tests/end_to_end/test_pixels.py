"""Compressed pixels through real processes."""

import numpy as np

from repertory.demos.catch import BALL, PADDLE
from tests.end_to_end.commands import repertory, summary


def test_pixels_are_stored_compressed_and_come_back_whole_after_a_resume(out):
    keys = ["algo.warmup_steps=500", "algo.updates_per_step=0.02", "evaluation.episodes=0"]
    sets = [word for key in keys for word in ("--set", key)]
    repertory("train", "catch-dqn", *sets, "--steps", 2000, "--out", out)
    updates = summary(out)["updates"]
    repertory("resume", out, "--steps", 4000)
    assert summary(out)["updates"] > updates > 0
    repertory("dump", out, "--to", out / "rows.npz")
    rows = np.load(out / "rows.npz")
    frames = rows["observation"][rows["flags"] > 0]
    assert len(frames) >= 4000
    assert set(map(tuple, frames[::50].reshape(-1, 3).tolist())) == {(0, 0, 0), BALL, PADDLE}
    assert sum(f.stat().st_size for f in (out / "redis").rglob("*.aof")) < frames.nbytes / 5
