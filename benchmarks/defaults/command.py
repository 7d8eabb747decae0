"""`python -m benchmarks defaults`."""

from benchmarks.common import SEEDS
from benchmarks.defaults.groups import chosen_jobs
from benchmarks.defaults.runner import run_queue
from benchmarks.defaults.store import Store


def run(rows=(), seeds=SEEDS, together=None):
    if failed := run_queue(Store(), chosen_jobs(rows), seeds, together):
        raise SystemExit(f"These failed, and the same command tries them again: {' '.join(failed)}")
