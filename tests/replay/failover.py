"""Redis servers that behave as a managed one does."""

import subprocess
from contextlib import contextmanager

import redis

from repertory.deploy.local.redis_server import find_server
from repertory.transport.rpc import free_address
from tests.waiting import until


@contextmanager
def server(folder, *flags):
    """Gives a client. It listens on a loopback port, and on `folder`/r.sock."""
    folder.mkdir()
    port = free_address().rpartition(":")[2]
    command = [find_server()[0], "--bind", "127.0.0.1", "--port", port, "--dir", folder]
    command += ["--unixsocket", "r.sock", "--save", "", "--repl-diskless-sync-delay", "0", *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            with redis.Redis("127.0.0.1", int(port)) as client:
                until(client.ping, ignoring=redis.ConnectionError)
                yield client
        finally:
            process.kill()


def port_of(client):
    return client.connection_pool.connection_kwargs["port"]


def url_of(client, user=""):
    return f"redis://{user}127.0.0.1:{port_of(client)}"


def follow(replica, primary):
    replica.replicaof("127.0.0.1", port_of(primary))
    until(lambda: replica.info("replication")["master_link_status"] == "up")
