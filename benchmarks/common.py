"""Starts the parts of Repertory."""

import json
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import redis
from redis.backoff import ConstantBackoff
from redis.retry import Retry

from repertory.deploy.local.redis_server import find_server, server_command
from repertory.transport.rpc import free_address

SEEDS = (0, 1, 2)
BIN = Path(sys.executable).parent


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def simulator(name):
    """The `env.id` of something in simulators.py."""
    return f"{Path(__file__).with_name('simulators.py')}:{name}"


def assignments(settings):
    return [w for key, value in settings.items() for w in ("--set", f"{key}={json.dumps(value)}")]


def train_command(source, out, seed, settings=None, actors=None):
    command = [BIN / "repertory", "train", *([source] if source else []), "--out", out]
    command += assignments({**(settings or {}), "seed": seed})
    return command + (["--actors", str(actors)] if actors else [])


def evaluation(source, *options):
    """What `repertory evaluate` finds for a run or a checkpoint."""
    command = [BIN / "repertory", "evaluate", source, "--json", *options]
    return json.loads(subprocess.check_output(command))


def training_lines(preset, seed, settings, seconds):
    """What a run that does not evaluate writes to its metrics, ten times a second."""
    timed = {**settings, "seconds": seconds, "log_seconds": 0.1, "evaluation.episodes": 0}
    with scratch() as out:
        subprocess.run(
            train_command(preset, out, seed, timed), check=True, stdout=subprocess.DEVNULL
        )
        return [line for line in json_lines(out / "metrics.jsonl") if line["kind"] == "training"]


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@contextmanager
def running(*command, **options):
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def cpu_seconds(*processes):
    """With that of their finished children, such as Redis's rewrites of its file."""
    return sum(sum(process.cpu_times()[:4]) for process in processes)


@contextmanager
def redis_server(persist):
    """As `repertory train` runs it. Gives the process and its URL."""
    with scratch() as folder:
        command = server_command(find_server()[0], folder / "r.sock", folder, persist)
        with running(*command) as process:
            url = f"unix://{folder}/r.sock"
            redis.Redis.from_url(url, retry=Retry(ConstantBackoff(0.05), retries=600)).ping()
            yield process, url


@contextmanager
def replay_service(url):
    """Gives the process and its address. Some of the benchmarks' own clients send no token."""
    address = free_address()
    flags = ["--redis", url, "--listen", address, "--insecure"]
    with running(BIN / "repertory-replay", *flags) as process:
        yield process, address
