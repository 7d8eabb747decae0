"""The machine's own limit: an update's operations over the rate at which all cores multiply.

Torch counts the floating-point operations of the update's products and convolutions. Each core
multiplies matrices of the update's usual size in a process of its own, with both factors in its
cache, by the faster of MKL and oneDNN.
"""

import multiprocessing
import statistics
import time
from functools import partial

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.synthetic import ATARI, CHEETAH, Subject
from repertory.config.draft import Draft
from repertory.planning.resolve import resolve
from repertory.system.machine import usable_cores

_SECONDS = 0.3
_REPEATS = 10


def step_operations(settings):
    """For each step of the environment."""
    draft = Draft()
    draft.update(settings | {"compile": False}, "benchmark")
    spaces = ATARI if settings["env"].startswith("ALE/") else CHEETAH
    plan = resolve(draft, spaces)
    algo, collect = plan.settings.model_dump(), plan.config.collect
    sizes = {"streams": collect.streams, "block_length": collect.block_length}
    torch.set_num_threads(1)
    subject = Subject(
        algo.pop("name"), spaces, "cpu", algo, plan.config.network.model_dump(), sizes
    )
    with FlopCounterMode(display=False) as counter:
        gradient_steps = subject.update(subject.batch()).gradient_steps
    if "updates_per_step" in algo:
        return counter.get_total_flops() * algo["updates_per_step"] / gradient_steps
    return counter.get_total_flops() / (collect.streams * collect.block_length)


def machine_rate(shape, trial):
    """Floating-point operations a second. `trial` only tells repeats apart."""
    with multiprocessing.get_context("fork").Pool(usable_cores()) as pool:
        return sum(pool.map(_core_rate, [shape] * usable_cores(), chunksize=1))


def _core_rate(shape):
    torch.set_num_threads(1)
    rows, depth, columns = shape
    left, right = torch.rand(rows, depth), torch.rand(depth, columns)
    products = [partial(torch.mm, left, right, out=torch.empty(rows, columns))]
    if hasattr(onednn := torch.ops.mkldnn, "_linear_pointwise"):
        products.append(partial(onednn._linear_pointwise, left, right.T, None, "none", [], ""))
    return 2 * rows * depth * columns / min(map(_product_seconds, products))


def _product_seconds(product):
    times, end = [], time.monotonic() + _SECONDS
    while (started := time.monotonic()) < end:
        for _ in range(_REPEATS):
            product()
        times.append((time.monotonic() - started) / _REPEATS)
    return statistics.median(times)
