"""Real runs through the services: to a score, or for as long as it takes to find their rate."""

import json
import re

from benchmarks.common import BIN, assignments, redis_server, train_command
from benchmarks.gpu.jobs import Failed
from benchmarks.update_lines import UpdateLines
from repertory.transport.rpc import free_address

_TIMED_SECONDS, _TIMED_LINES = 7, 6
_ENDLESS = {"steps": 10**9, "target_return": None, "evaluation.episodes": 0, "log_seconds": 0.25}
# A compiler would take most of a minute. And a machine's own name may lead nowhere.
_VARIABLES = {"REPERTORY_COMPILE": "0", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}


def summary_of_run(job, preset, settings, device):
    job.wait(_train(job, preset, settings, device))
    _require_device(job, device)
    return json.loads((job.folder / "run/summary.json").read_text())


def rate_of_run(job, preset, settings, device, graphs=True, learners=1):
    """Gradient steps a second, and the share of its time that the learner waited for a batch."""
    settings = settings | _ENDLESS
    if learners == 1:
        process = _train(job, preset, settings, device, graphs)
    else:
        process = _train_together(job, preset, settings, device, learners)
    followed = UpdateLines(job.folder / "run")
    job.wait(process, is_enough=lambda: _timed_lines(followed))
    _require_device(job, device)
    if not (lines := _timed_lines(followed)):
        raise Failed("The run ended before it could be timed")
    first, last = lines[0], lines[-1]
    rate = (last["updates"] - first["updates"]) / (last["wall_seconds"] - first["wall_seconds"])
    return rate, last["waiting_share"]


def _train(job, preset, settings, device, graphs=True):
    command = [*train_command(preset, job.folder / "run", 0, settings), "--device", device]
    return job.start("train", command, REPERTORY_CUDA_GRAPHS=str(int(graphs)), **_VARIABLES)


def _train_together(job, preset, settings, device, learners):
    """The launcher starts only one learner, so these services are started as on a cluster."""
    _, url = job.enter_context(redis_server(persist=False))
    addresses = [free_address() for _ in range(learners)]
    for shard, address in enumerate(addresses):
        replay = [BIN / "repertory-replay", "--redis", url, "--listen", address]
        job.start(f"replay-{shard}", replay)
        job.start(f"actor-{shard}", [BIN / "repertory-actor", "--replay", address])
    command = [BIN / "repertory-learners", learners, preset, "--device", device]
    command += ["--replay", ",".join(addresses), "--out", job.folder / "run"]
    command += assignments(settings | {"replay.shards": learners, "seed": 0})
    return job.start("learner", command, REPERTORY_CUDA_GRAPHS="1", **_VARIABLES)


def _require_device(job, device):
    """A learner that cannot record its graphs only warns."""
    log = next(job.folder.rglob("learner.log")).read_text(errors="replace")
    if not re.search(rf"starts at step 0 on {device}\b", log):
        raise Failed(f"The learner's log does not say that it ran on {device}")
    if "could not be recorded" in log:
        raise Failed("The learner gave up its CUDA graphs")


def _timed_lines(followed):
    """Lines of the metrics that follow an update, once there are enough.

    The first third is left out, since it has the recording of the graphs.
    """
    followed.read()
    lines = followed.so_far
    if len(lines) < _TIMED_LINES:
        return []
    is_long_enough = lines[-1]["wall_seconds"] - lines[0]["wall_seconds"] >= _TIMED_SECONDS
    return lines[len(lines) // 3 :] if is_long_enough else []
