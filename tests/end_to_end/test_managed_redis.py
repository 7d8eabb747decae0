"""Failovers, access lists and clusters."""

import re
import tempfile
from pathlib import Path

import pytest

from repertory.transport.redis_client import ACL
from repertory.transport.rpc import free_address
from tests.end_to_end.commands import PPO, TD3, flags, repertory, status_when, summary
from tests.replay.failover import follow, port_of, server, url_of
from tests.waiting import until

pytestmark = pytest.mark.slow


@pytest.fixture
def folder():
    """Its name is short enough for a socket's."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def stored_steps(client):
    keys = client.keys("repertory:*:state")
    return int(client.hget(keys[0], "steps") or 0) if keys else 0


def test_run_goes_on_through_a_failover_and_says_what_it_lost(folder, start, out):
    with server(folder / "old") as old, server(folder / "new") as new:
        follow(new, old)
        (name := folder / "primary").symlink_to("old/r.sock")
        keys = TD3 | {"steps": 10**7, "algo.updates_per_step": 0.1, "evaluation.episodes": 0}
        arguments = [*flags("Match", keys), "--redis", f"unix://{name}", "--out", out]
        train = start("repertory", "train", *arguments)
        until(lambda: stored_steps(new) > 500)

        new.replicaof("no", "one")  # From here on, it lacks the old primary's writes.
        kept = stored_steps(new)
        until(lambda: stored_steps(old) > kept + 1000)
        (folder / "next").symlink_to("new/r.sock")
        (folder / "next").replace(name)
        written = stored_steps(old)
        follow(old, new)  # Its connections stay open, and answer READONLY.

        progress = status_when(out, lambda status: status.progress.warnings).progress
        status_when(out, lambda status: status.progress.updates > progress.updates + 50)
        until(lambda: stored_steps(new) > kept + 1000 and "Redis failed" in train.output)
        train.process.terminate()
        train.finish(130)

    (warning,) = summary(out)["warnings"]
    assert "read only replica" in warning
    lost = int(re.search(r"lost ([\d,]+) stored steps", warning)[1].replace(",", ""))
    # Up to two rounds of 128 steps are stored, and not yet in the count that Redis keeps.
    assert written - kept - 512 <= lost <= progress.env_steps - kept + 512


def test_least_access_is_enough_and_less_is_named_at_once(folder, tmp_path):
    with server(folder / "r") as client:
        arguments = [*flags("Match", PPO | {"steps": 500}), "--redis", url_of(client, "run:pw@")]
        client.execute_command("ACL", "SETUSER", "run", "on", ">pw", *ACL.split())
        repertory("train", *arguments, "--out", "allowed")
        assert summary(tmp_path / "allowed")["updates"]
        client.execute_command("ACL", "SETUSER", "run", "-@scripting")
        error = repertory("train", *arguments, status=2).stderr
        assert re.search(r"Redis forbids .*evalsha.*@scripting", error)


def test_replica_and_cluster_are_named_before_the_run_starts(folder, command):
    def refusal(client):
        return command("train", "cartpole-ppo", "--redis", url_of(client), status=2).err

    with server(folder / "replica", "--replicaof", "127.0.0.1", "0") as replica:
        assert "read-only replica" in refusal(replica)
    flags = ["--cluster-enabled", "yes", "--cluster-port"]
    ports = [free_address().rpartition(":")[2] for _ in range(2)]
    with (
        server(folder / "a", *flags, ports[0]) as node,
        server(folder / "b", *flags, ports[1]) as owner,
    ):
        owner.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        node.execute_command("CLUSTER", "MEET", "127.0.0.1", port_of(owner), ports[1])
        until(lambda: b"cluster_state:ok" in node.execute_command("CLUSTER", "INFO"))
        assert "Redis Cluster" in refusal(node)
