"""Seconds to a return of 5,000 on HalfCheetah: our defaults against SBX's SAC and TQC."""

import math

from benchmarks.systems import SBX, SETTINGS
from benchmarks.tables import header, row
from benchmarks.time_to_score import OURS, PATIENCE, Task, ours, shown, theirs

TASK = Task("halfcheetah-sac", "HalfCheetah", "HalfCheetah-v5", 5_000, 10_000)
KEYS = {"env": TASK.env, "algo": "auto", "target_return": 5_500}  # The target only ends the run.
RIVALS = {
    f"SBX's {name}": SETTINGS[TASK.preset]["sbx"] | {"algorithm": name} for name in ("SAC", "TQC")
}


def run(limit=None):
    header("System", "Seconds for each seed", "Best scores", "Median", "Against Repertory")
    curves = ours(TASK, None, KEYS)
    if (median := TASK.median(curves)) == math.inf:
        raise SystemExit("Our defaults do not reach the score.")
    limit = math.ceil(limit or PATIENCE * median)

    def show(name, curves):
        middle = TASK.median(curves)
        row(
            name,
            ", ".join(f"{s:.0f}" if s < math.inf else "-" for s in map(TASK.seconds, curves)),
            "; ".join(f"{max(s for *_, s in curve):,.0f}" if curve else "-" for curve in curves),
            f"{middle:.0f}" if middle < math.inf else f"over {limit}",
            shown(middle / median, limit / median),
        )

    show(OURS, curves)
    for name, settings in RIVALS.items():
        show(name, theirs(TASK, SBX, settings, limit))
