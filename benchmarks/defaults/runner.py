"""Makes the runs that have no result yet, seed by seed, so that a part of them covers every row.

Each run is pinned to a core. On a core that happened to be idle, its learner would find the time
for extra updates.
"""

import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed

from benchmarks.defaults.settings import differences, todays_settings
from benchmarks.defaults.training import measured
from repertory.system.machine import usable_cores


def set_aside_stale(store, job):
    """Does so for all of its seeds, so that no mean mixes two settings."""
    for result in store.read(job):
        seed = result["seed"]
        if result["keys"] != job.keys:
            changed = ["the keys that it is given"]
        else:
            changed = differences(result["settings"], todays_settings(job, seed))
        if changed:
            say(f"{job.name}-{seed} is stale. What has changed: {', '.join(changed)}")
            store.set_aside(job, seed)


def pending(store, jobs, seeds):
    return [
        (job, seed)
        for seed in seeds
        for job in jobs
        if seed in job.seeds and not store.path(job, seed).exists()
    ]


def run_queue(store, jobs, seeds, together=None):
    """Returns the names of what has failed, sorted."""
    failed = []
    for job in jobs:
        try:
            set_aside_stale(store, job)
        except Exception as error:
            failed.append(job.name)
            say(f"{job.name} keeps its results, but they could not be checked: {error}")

    def make(job, seed):
        result = measured(job, seed, store.scratch / f"{job.name}-{seed}")
        store.write(job, result)
        return f"{result['score']:.4g}, in {result['cpu_minutes']:.1f} CPU-minutes"

    cores = itertools.cycle(sorted(os.sched_getaffinity(0)))
    # This pins only the calling thread, and the processes that it starts.
    pool = ThreadPoolExecutor(
        together or usable_cores(), initializer=lambda: os.sched_setaffinity(0, {next(cores)})
    )
    try:
        runs = {
            pool.submit(make, job, seed): f"{job.name}-{seed}"
            for job, seed in pending(store, jobs, seeds)
        }
        say(f"Runs to make: {len(runs)}")
        for count, run in enumerate(as_completed(runs), 1):
            try:
                outcome = run.result()
            except Exception as error:
                failed.append(runs[run])
                outcome = f"FAILED. {error} Any logs are in {store.scratch / runs[run]}."
            say(f"[{count}/{len(runs)}] {runs[run]}: {outcome}")
    finally:
        pool.shutdown(cancel_futures=True)
    return sorted(failed)


def say(text):
    print(text, file=sys.stderr, flush=True)
