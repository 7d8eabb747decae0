"""`python -m benchmarks defaults`."""

from benchmarks.common import SEEDS
from benchmarks.defaults import page
from benchmarks.defaults.groups import chosen_jobs
from benchmarks.defaults.runner import run_queue
from benchmarks.defaults.store import Store


def run(rows=(), seeds=SEEDS, together=None, draw=False):
    """Makes the runs that are missing, and prints each row. With `draw`, it only draws the page."""
    store = Store()
    failed = [] if draw else run_queue(store, chosen_jobs(rows), seeds, together)
    found = page.found_in(store)
    print(page.provenance(found), page.targets(found), sep="\n\n")
    if draw:
        page.draw(found)
    if failed:
        raise SystemExit(f"These failed, and the same command tries them again: {' '.join(failed)}")
