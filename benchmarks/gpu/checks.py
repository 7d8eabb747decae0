"""The checks, with the most telling first, in case time runs out."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.gpu.jobs import Failed, Job, Skipped
from benchmarks.gpu.runs import rate_of_run, summary_of_run

TESTS = Path(__file__).parents[2] / "tests/cuda"

LEARNED = {"cartpole-ppo": (490, 400), "pendulum-sac": (-155, -300), "catch-dqn": (8.5, 7)}
"""The return that each trains to, and the one that passes. Chance gets about 22, -1,200 and 1."""

TIMED = {
    "SAC, 256 × 256, batch 256": (
        "pendulum-sac",
        {"network.hidden": [256, 256], "algo.batch_size": 256, "algo.updates_per_step": 1}
        | {"algo.learning_rate": 3e-4, "algo.updates_per_fetch": 32, "algo.n_step": 1},
    ),
    "DQN from pixels, batch 128": ("catch-dqn", {"algo.updates_per_step": 1}),
    "PPO, 64 × 64, minibatch 64": ("cartpole-ppo", {"algo.minibatch_size": 64}),
}
"""Each makes many updates for a step, so that the actors are not the limit."""

_DESCRIBE = """
import json, os, platform, torch
gpus = [torch.cuda.get_device_name(n) for n in range(torch.cuda.device_count())]
software = f"Python {platform.python_version()}, torch {torch.__version__}"
print(json.dumps([gpus, len(os.sched_getaffinity(0)), software]))
"""


@dataclass(frozen=True)
class Check:
    title: str
    seconds: float
    """Its time limit with a GPU."""
    run: Callable[[Job], str]
    """Returns what it has found, or raises."""


class Checks:
    def __init__(self, device):
        self._device = device
        self._gpus = []
        self._rates = {}
        """Of one learner on the device, by the task's title."""

    def __iter__(self):
        yield Check("The machine", 60, self._machine)
        if self._device == "cpu":
            yield Check("Tests on an imitated GPU", 90, partial(self._tests, TESTS))
        else:  # Each in a process of its own, since one fault of CUDA's spoils all later calls.
            for name in ("test_paths.py", "test_cuda.py", "test_actors.py"):
                yield Check(f"`tests/cuda/{name}`", 90, partial(self._tests, TESTS / name))
        for preset in LEARNED:
            yield Check(f"`{preset}` learns", 90, partial(self._score, preset))
        for task in TIMED:
            yield Check(task, 45, partial(self._rate, task))
            yield Check(f"{task}: eager", 45, partial(self._eager_rate, task))
        for task in TIMED:
            yield Check(f"{task}: eager on the CPU", 45, partial(self._cpu_rate, task))
        yield Check("`tests/cuda/test_learners.py`", 90, self._tests_of_two)
        task = next(iter(TIMED))
        yield Check(f"{task}: two learners", 60, partial(self._rate_of_two, task))

    def _machine(self, job):
        printed = job.run("torch", [sys.executable, "-c", _DESCRIBE])
        self._gpus, cores, software = json.loads(printed.splitlines()[-1])
        found = f"{', '.join(self._gpus) or 'No GPU'}; {cores} cores; {software}"
        if self._device == "cuda" and not self._gpus:
            raise Failed(f"{found}. To try the runs without a GPU, use `make gpu DEVICE=cpu`")
        return found

    def _tests(self, path, job):
        """Without the machine's own plugins, or the fork server, which CUDA would not survive."""
        if self._device == "cuda":
            self._need_gpus(1)
        command = [sys.executable, "-m", "pytest", "--noconftest", "-p", "pytest_timeout"]
        command += ["-v", "--tb=short", path]
        printed = job.run("pytest", command, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
        return next(line for line in reversed(printed.splitlines()) if line[:1] == "=").strip("= ")

    def _tests_of_two(self, job):
        self._need_gpus(2)
        return self._tests(TESTS / "test_learners.py", job)

    def _score(self, preset, job):
        self._need_device()
        target, mark = LEARNED[preset]
        summary = summary_of_run(job, preset, {"target_return": target}, self._device)
        score = summary["best_return"]
        found = f"{score:.4g} after {summary['env_steps']:,} steps, where {mark} passes"
        if score < mark:
            raise Failed(found)
        return found

    def _rate(self, task, job):
        self._need_device()
        self._rates[task], waiting = rate_of_run(job, *TIMED[task], self._device)
        return _pace(self._rates[task], waiting)

    def _eager_rate(self, task, job):
        self._need_gpus(1)
        return self._against(task, *rate_of_run(job, *TIMED[task], "cuda", graphs=False))

    def _cpu_rate(self, task, job):
        self._need_gpus(1)
        return self._against(task, *rate_of_run(job, *TIMED[task], "cpu"))

    def _rate_of_two(self, task, job):
        """They share each batch."""
        self._need_device(count=2)
        return self._against(task, *rate_of_run(job, *TIMED[task], self._device, learners=2))

    def _against(self, task, rate, waiting):
        if task not in self._rates:
            return _pace(rate, waiting)
        return f"{_pace(rate, waiting)}. The default is {self._rates[task] / rate:.1f}× as fast"

    def _need_device(self, count=1):
        if self._device == "cuda":
            self._need_gpus(count)

    def _need_gpus(self, count):
        if self._device == "cpu" or len(self._gpus) < count:
            raise Skipped("It needs a GPU" if count == 1 else "It needs a second GPU")


def _pace(rate, waiting):
    return f"{rate:,.0f} gradient steps a second, waiting {waiting:.0%} of the time"
