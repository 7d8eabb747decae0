"""The time of a gradient step: eager, compiled, in bfloat16, and of its matrix products alone.

Batches are synthetic, and no service runs. The variants take turns, and each figure is the least
of several updates, on one thread unless it says otherwise. "Products" are the calls of an eager
update that multiply matrices or convolve, timed by torch's profiler. "Side by side" is half the
time in which two threads each make a step of their own. No way of running the critic's and the
policy's steps at once could do better.
"""

import time
from concurrent.futures import ThreadPoolExecutor

import torch
from torch.profiler import profile

from benchmarks.synthetic import ATARI, CHEETAH, LANDER, Subject
from benchmarks.tables import header, row
from repertory.accelerate.products import has_bfloat16
from repertory.algorithms import sac
from repertory.system.memory import keep_freed_memory

SECONDS = 6
WIDE = {"network": {"hidden": [256, 256]}}
SMALL_PPO = {
    "algo": {"passes": 10, "minibatch_size": 64},
    "network": {"activation": "tanh"},
    "collect": {"streams": 8, "block_length": 256},
}
ATARI_PPO = {
    "algo": {"passes": 2},
    "network": {"cnn_size": 512, "hidden": []},
    "collect": {"streams": 8, "block_length": 64},
}
CASES = {
    "ppo": ("PPO, 64 × 64, minibatch 64", "ppo", CHEETAH, SMALL_PPO),
    "dqn": ("DQN, 128 × 128, batch 128", "dqn", LANDER, {"network": {"hidden": [128, 128]}}),
    "sac": ("SAC, 256 × 256, batch 256", "sac", CHEETAH, WIDE | {"algo": sac.CLASSIC}),
    "td3": ("TD3, 256 × 256, batch 256", "td3", CHEETAH, WIDE),
    "pong": ("PPO, the Nature network, minibatch 256", "ppo", ATARI, ATARI_PPO),
}
WITH_BFLOAT16 = ("sac", "pong")
PRODUCTS = ("mm", "linear_pointwise", "convolution", "convolution_backward")


def step_seconds(subject, batch, threads=1):
    torch.set_num_threads(threads)
    started = time.perf_counter()
    steps = subject.update(batch).gradient_steps
    return (time.perf_counter() - started) / steps


def side_by_side_seconds(subjects, batch):
    with ThreadPoolExecutor(len(subjects)) as pool:
        return max(pool.map(step_seconds, subjects, [batch] * len(subjects))) / len(subjects)


def product_seconds(subject, batch):
    torch.set_num_threads(1)
    with profile() as profiler:
        steps = subject.update(batch).gradient_steps
    events = [event for event in profiler.key_averages() if event.key.endswith(PRODUCTS)]
    return sum(event.self_cpu_time_total for event in events) / 1e6 / steps


def measure(case):
    _, name, spaces, keys = CASES[case]

    def ready(**more):
        subject = Subject(name, spaces, "cpu", **keys, **more)
        for _ in range(3):  # The third waits for the compiler.
            subject.update(subject.batch())
        return subject

    eager, fast, twin = ready(), ready(compile=True), ready(compile=True)
    batch = eager.batch()
    variants = {
        "Eager": lambda: step_seconds(eager, batch),
        "Compiled": lambda: step_seconds(fast, batch),
        "Products": lambda: product_seconds(eager, batch),
        "Two threads": lambda: step_seconds(fast, batch, threads=2),
        "Side by side": lambda: side_by_side_seconds([fast, twin], batch),
    }
    if case in WITH_BFLOAT16 and has_bfloat16(torch.device("cpu")):
        rounded = ready(compile=True, precision="bfloat16")
        variants["bfloat16"] = lambda: step_seconds(rounded, batch)
    times, deadline = [], time.monotonic() + SECONDS
    while len(times) < 2 or time.monotonic() < deadline:
        times.append([variant() for variant in variants.values()])
    return dict(zip(variants, map(min, zip(*times, strict=True)), strict=True))


def run(rows=CASES):
    torch.set_flush_denormal(True)
    keep_freed_memory()
    columns = ("Eager", "Compiled", "Products", "Two threads", "Side by side", "bfloat16")
    header("Gradient step, µs", *columns)
    for case in rows:
        found = measure(case)
        row(CASES[case][0], *(f"{1e6 * found[c]:,.0f}" if c in found else "" for c in columns))
