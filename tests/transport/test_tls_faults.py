"""Each way in which TLS can fail is told apart, against real gRPC and Redis servers."""

import datetime
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from urllib.error import HTTPError

import grpc
import pytest
import trustme

from repertory.client import Replay, Simulator
from repertory.errors import InputError, RunError
from repertory.transport.client_auth import ClientAuth
from repertory.transport.redis_client import connect
from repertory.transport.rpc import Client, tls_fault
from tests.end_to_end.commands import PPO, Background, flags, get
from tests.ports import free_address, free_port
from tests.programs import program
from tests.waiting import until

OURS, THEIRS = trustme.CA(), trustme.CA()
DAY, NOW = datetime.timedelta(days=1), datetime.datetime.now(datetime.UTC)
GOOD = OURS.issue_cert("127.0.0.1")
EXPIRED = OURS.issue_cert("127.0.0.1", not_before=NOW - 2 * DAY, not_after=NOW - DAY)

# The server's certificate, whether it wants the client's, and whether the client uses TLS.
FAULTS = {
    "unknown authority": (THEIRS.issue_cert("127.0.0.1"), False, True),
    "another host name": (OURS.issue_cert("replay.test"), False, True),
    "has expired": (EXPIRED, False, True),
    "not valid yet": (OURS.issue_cert("127.0.0.1", not_before=NOW + DAY), False, True),
    "requires a client certificate": (GOOD, True, True),
    "it speaks plaintext": (None, False, True),
    "this process speaks plaintext": (GOOD, False, False),
}


@contextmanager
def grpc_server(certificate, asks=False):
    server = grpc.server(ThreadPoolExecutor(1))
    if certificate:
        pair = certificate.private_key_pem.bytes(), certificate.cert_chain_pems[0].bytes()
        roots = OURS.cert_pem.bytes() if asks else None
        port = server.add_secure_port(
            "127.0.0.1:0", grpc.ssl_server_credentials([pair], roots, asks)
        )
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0)


def auth(uses_tls):
    return ClientAuth(authority=OURS.cert_pem.bytes() if uses_tls else None)


@pytest.fixture
def written(tmp_path):
    def write(name, pem):
        pem.write_to_path(tmp_path / name)
        return str(tmp_path / name)

    return write


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*command, **variables):
        started.append(Background(tmp_path / f"output-{len(started)}", *command, **variables))
        return started[-1]

    yield start
    for command in started:
        command.process.kill()
        command.process.wait()


@pytest.mark.parametrize("cause", FAULTS)
def test_cause_is_named_for_grpc(cause):
    certificate, asks, uses_tls = FAULTS[cause]
    with grpc_server(certificate, asks) as address:
        fault = tls_fault(address, auth(uses_tls), timeout=30)
    assert [each for each in FAULTS if each in fault] == [cause]


@pytest.mark.parametrize("certificate", [GOOD, None])
def test_tls_is_not_blamed_for_a_server_that_works_or_is_absent(certificate):
    with grpc_server(certificate) as address:
        assert tls_fault(address, auth(certificate), timeout=30) == ""
    with closing(Client(free_address(), auth(certificate))) as client:
        with pytest.raises(RunError, match="No replay service answers") as error:
            client.status(0.01)
        assert "TLS" not in str(error.value)


def test_python_client_is_told_the_cause():
    told = pytest.raises(RunError, match=r"it uses TLS.* Set REPERTORY_TLS_CA")
    with grpc_server(GOOD) as address, Replay(address) as replay, told:
        replay.status()


def test_simulator_is_told_the_cause_long_before_its_timeout(monkeypatch):
    monkeypatch.setattr("repertory.client.simulator._DIAGNOSIS_SECONDS", 0.1)
    told = pytest.raises(RunError, match=r"it uses TLS.* Set REPERTORY_TLS_CA")
    with grpc_server(GOOD) as address, told:
        Simulator(address, timeout=10**6)


@pytest.mark.slow
@pytest.mark.parametrize("cause", FAULTS)
def test_cause_is_named_for_redis(cause, start, written):
    (certificate, asks, uses_tls), port = FAULTS[cause], free_port()
    authority, options = written("ca", OURS.cert_pem), ["--port", port]
    if certificate:
        both = written("both", certificate.private_key_and_cert_chain_pem)
        options = ["--port", 0, "--tls-port", port, "--tls-auth-clients", "yes" if asks else "no"]
        options += ["--tls-cert-file", both, "--tls-key-file", both]
        options += ["--tls-ca-cert-file", authority]
    redis = start(program("redis-server"), "--bind", "127.0.0.1", "--save", "", *options)
    until(lambda: "Ready to accept" in redis.output)
    url = f"redis://127.0.0.1:{port}"
    if uses_tls:
        url = f"rediss://127.0.0.1:{port}?ssl_ca_certs={authority}&socket_timeout=1"
    with pytest.raises(InputError, match=cause):
        connect(url, is_expected=True)


@pytest.mark.slow
def test_every_service_logs_an_expired_certificate_and_is_not_ready(
    start, written, redis_url, tmp_path, command, monkeypatch
):
    address, probes = free_address(), [free_address() for _ in range(3)]
    both = written("both", EXPIRED.private_key_and_cert_chain_pem)
    monkeypatch.setenv("REPERTORY_TLS_CA", written("ca", OURS.cert_pem))
    own = {"REPERTORY_TLS_CERT": both, "REPERTORY_TLS_KEY": both}
    commands = [
        ["repertory-replay", "--redis", redis_url, "--listen", address],
        ["repertory-actor", "--replay", address],
        ["repertory-learner", *flags("Match", PPO), "--replay", address, "--out", tmp_path / "run"],
    ]
    services = [
        start(*words, "--metrics", probe, **own)
        for words, probe in zip(commands, probes, strict=True)
    ]
    for service, probe in zip(services, probes, strict=True):
        until(lambda service=service: "its TLS certificate has expired" in service.output)
        assert get(f"http://{probe}/healthz") == b"ok\n"
        with pytest.raises(HTTPError, match="503") as refusal:
            get(f"http://{probe}/readyz")
        with refusal.value as page:
            assert b"certificate has expired" in page.read()
    assert "certificate has expired" in command("status", address, status=1).err
