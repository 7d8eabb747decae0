"""Runs every check, whatever has failed before, and rewrites one Markdown file after each."""

import argparse
import importlib.util
import os
import signal
import sys
import time
import traceback
from pathlib import Path

from benchmarks.common import scratch
from benchmarks.gpu.checks import Checks
from benchmarks.gpu.jobs import Failed, Job, Skipped

_SECONDS = 440
"""With the installing before it, and the last check's end after it, this stays under 8 minutes."""
_CPU_SLOWNESS = 20
"""A CPU gets this many times as long for everything."""


def prove(checks, out, slowness=1):
    """Returns whether all has passed that the machine can run."""
    started = time.monotonic()
    rows = {check.title: ("not run", "", "") for check in checks}
    logs = {}
    for check in checks:
        _write(out, rows, logs)
        began = time.monotonic()
        left = slowness * _SECONDS - (began - started)
        if left <= 0:
            break
        outcome, found, log = _outcome(check, min(slowness * check.seconds, left))
        rows[check.title] = (outcome, found, f"{time.monotonic() - began:.0f}")
        if log:
            logs[check.title] = log
        print(f"{outcome:7} {check.title}. {found}", flush=True)
    _write(out, rows, logs)
    return all(outcome in ("passed", "skipped") for outcome, _, _ in rows.values())


def _outcome(check, seconds):
    """How it went, what it found, and the log of a failure."""
    with scratch() as folder, Job(folder, seconds) as job:
        try:
            return "passed", check.run(job), ""
        except Skipped as reason:
            return "skipped", str(reason), ""
        except Failed as reason:
            return "FAILED", str(reason), job.last_lines()
        except Exception as error:
            return "FAILED", repr(error), traceback.format_exc() + job.last_lines()


def _write(out, rows, logs):
    lines = ["| Check | Outcome | Found | Seconds |", "|---|---|---|---|"]
    for title, cells in rows.items():
        lines.append("| " + " | ".join(x.replace("|", r"\|") for x in (title, *cells)) + " |")
    for title, log in logs.items():
        lines += ["", f"## {title}", "", *(f"    {line}" for line in log.splitlines())]
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _keep_bytecode():
    """Or each of some fifty processes would compile torch anew, whose folder may be read-only."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if not Path(importlib.util.find_spec("torch").cached).exists():
        os.environ["PYTHONPYCACHEPREFIX"] = str(Path(sys.prefix, "bytecode"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--out", type=Path, default=Path("build/gpu.md"))
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the checks' titles")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the runs are ended too.
    _keep_bytecode()
    machine, *others = Checks(arguments.device)
    if not (chosen := [x for x in others if any(text in x.title for text in arguments.only)]):
        parser.error(f"No check has such a title. They are: {'; '.join(x.title for x in others)}")
    slowness = _CPU_SLOWNESS if arguments.device == "cpu" else 1
    has_passed = prove([machine, *chosen], arguments.out, slowness)
    print(f"{'Passed' if has_passed else 'Not passed'}. See {arguments.out}.")
    sys.exit(not has_passed)
