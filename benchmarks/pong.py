"""The Pong presets' speed on a CPU, and what a stored step of pixels takes in Redis."""

import subprocess
import time
from contextlib import closing

import psutil
import redis

from benchmarks.common import json_lines, redis_server, scratch, train_command
from benchmarks.tables import header, row
from repertory.errors import RunError
from repertory.runs.folder import RunFolder
from repertory.transport.rpc import Client

BUDGET = 64 * 10**6
FRAME = 84 * 84
SECONDS = 60
# Fewer updates only make the steps come sooner on a CPU.
FILLING = {"replay.bytes": BUDGET, "steps": 150_000, "algo.updates_per_step": 0.01}
QUICK = {"evaluation.episodes": 0, "algo.warmup_steps": 1000}


def steps_per_second(preset, settings):
    with scratch() as out:
        command = train_command(preset, out, 0, settings | {"seconds": SECONDS})
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        lines = [line for line in json_lines(out / "metrics.jsonl") if line["updates"]]
    first = lines[0]
    last = next(line for line in lines if line["env_steps"] == lines[-1]["env_steps"])
    return (last["env_steps"] - first["env_steps"]) / (last["wall_seconds"] - first["wall_seconds"])


def memory():
    with redis_server(persist=True) as (server, url), scratch() as out:
        store, folder = redis.Redis.from_url(url), RunFolder(out)
        idle, samples = server.memory_full_info().pss, []
        command = [*train_command("pong-dqn", out, 0, FILLING | QUICK), "--redis", url]
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as launcher:
            while not (folder.exists() and (address := folder.live_address)):
                if launcher.poll() is not None:
                    raise SystemExit("pong-dqn did not start.")
                time.sleep(1)
            service = next(c for c in launcher.children() if "repertory_replay" in str(c.cmdline()))
            idle += service.memory_full_info().pss
            with closing(Client(address)) as client:
                while launcher.poll() is None:
                    try:
                        resident = sum(p.memory_full_info().pss for p in (server, service))
                        samples += [(table, resident) for table in client.status().tables]
                    except (RunError, psutil.Error):
                        pass  # The run is ending.
                    time.sleep(0.5)
        table, summary = samples[-1][0], folder.summary
        steps = table.rows * summary["env_steps"] / (summary["env_steps"] + summary["episodes"])
        stored = sum(store.memory_usage(key, samples=0) for key in store.scan_iter())
        peak = store.info("memory")["used_memory_peak"]
    added = max(resident for _, resident in samples) - idle
    header("Measure", "Figure")
    row("Stored steps", f"{steps:,.0f}")
    row("Bytes of the run's keys", f"{stored:,}")
    row("Redis's peak allocation, with its buffers", f"{peak:,}")
    for title, total in [("of the keys", stored), ("added to Redis and the service", added)]:
        each = total / steps
        row(f"Bytes {title}, for each stored step", f"{each:,.0f}, {each / FRAME:.3f}×")


def run():
    memory()
    print()
    header("Preset", "Steps a second")
    for preset, settings in [("pong-ppo", {"evaluation.episodes": 0}), ("pong-dqn", QUICK)]:
        row(f"`{preset}`", f"{steps_per_second(preset, settings):.0f}")
