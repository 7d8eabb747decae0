"""What tests share: a real Redis, the replay service on a loopback port, and the command."""

import asyncio
import functools
import gc
import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import closing, contextmanager

import pytest
import redis
import torch
from hypothesis import HealthCheck, settings

from repertory.cli.app import main
from repertory.deploy.local.redis_server import find_server
from repertory.transport.rpc import Client
from repertory_replay.serve import serving
from tests import fork_server
from tests.waiting import until

pytest_plugins = ["tests.schedule"]

torch.set_num_threads(1)
os.environ["REPERTORY_COMPILE"] = "0"  # Unless a test asks with the `compile` key.
os.environ["REPERTORY_COPY_SCOPE"] = str(os.getpid())  # So that each test's copies count from 0.
# The tests' tokens, secrets, trust and kept code stay out of the developer's home.
_HOME = tempfile.TemporaryDirectory(prefix="repertory-home-")
os.environ["XDG_STATE_HOME"] = os.environ["REPERTORY_CACHE"] = _HOME.name
# A learner tries several threads. Left to spin, they would take the cores from the other tests.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--cold", action="store_true", help="Start every process without forking.")


def pytest_configure(config):
    if not config.getoption("--cold"):
        fork_server.install()
        fork_server.spare_repeated_work()


def pytest_collection_finish():
    gc.freeze()  # A full collection over what torch has imported takes 0.1 s.


@pytest.fixture(scope="session")
def onnx_exporter():
    """Has torch's exporter build its table of operators once, since that is half of its work."""
    import torch._dynamo  # noqa: F401 - An export loads it, and the garbage collector is to skip it.
    from torch.onnx._internal.exporter._registration import ONNXRegistry

    ONNXRegistry.from_torchlib = staticmethod(functools.cache(ONNXRegistry.from_torchlib))
    gc.freeze()


@pytest.fixture(scope="session")
def redis_server():
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--port", "0", "--unixsocket", f"{folder}/r.sock", "--save", "", "--dir", folder]
        with subprocess.Popen([find_server()[0], *flags], stdout=subprocess.DEVNULL) as server:
            url = f"unix://{folder}/r.sock"
            until(lambda: redis.Redis.from_url(url).ping(), ignoring=redis.ConnectionError)
            yield url
            server.kill()


@pytest.fixture
def store(redis_server):
    """A client of an empty Redis."""
    with redis.Redis.from_url(redis_server) as client:
        client.flushall()
        yield client
        client.config_set("maxmemory", 0)
        client.config_set("maxmemory-policy", "noeviction")


@pytest.fixture
def redis_url(store, redis_server):
    return redis_server


@pytest.fixture(scope="session")
def service_loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


@pytest.fixture
def start_service(store, service_loop):
    """A context manager that runs the replay service in a thread, and gives its address."""

    @contextmanager
    def start(listen="127.0.0.1:0"):
        def call(coroutine):
            return asyncio.run_coroutine_threadsafe(coroutine, service_loop).result()

        service = serving(store, listen, metrics_address="")
        address = call(service.__aenter__())
        try:
            yield address
        finally:
            call(service.__aexit__(None, None, None))

    return start


@pytest.fixture
def client(start_service):
    with start_service() as address, closing(Client(address)) as connection:
        yield connection


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs `repertory` in this process, in an empty folder, and gives what it printed."""

    def run(*arguments, status=0):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["repertory", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        printed = capfd.readouterr()
        assert end.value.code == status, printed
        return printed

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    handlers = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    yield run
    for number, handler in handlers.items():
        signal.signal(number, handler)
