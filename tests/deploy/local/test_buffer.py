"""A run's buffer is found in the Redis that it was last given, and follows it to another."""

import pytest
import redis

from repertory.deploy.local.buffer import bring_buffer, own_server, redis_for
from repertory.errors import InputError
from tests.cli.folders import recorded


@pytest.fixture
def folder(tmp_path):
    return recorded(tmp_path / "run")


def fill(client, run_id, epoch, page):
    for shard in (run_id, f"{run_id}-1"):
        client.hset(f"repertory:{{{shard}}}:run", "epoch", epoch)
        client.set(f"repertory:{{{shard}}}:main:page:0", page)


def pages(client, run_id):
    return client.mget(f"repertory:{{{shard}}}:main:page:0" for shard in (run_id, f"{run_id}-1"))


@pytest.mark.parametrize(
    ("url", "remembered"),
    [
        ("redis://:hunter2@127.0.0.1:1/3", "redis://127.0.0.1:1/3"),
        ("rediss://ann:hun@ter2@127.0.0.1:1?ssl_password=hunter2", "rediss://ann@127.0.0.1:1"),
        ("unix:///no/a@b.sock?db=2&password=hunter2", "unix:///no/a@b.sock?db=2"),
    ],
)
def test_run_remembers_its_redis_without_the_password(folder, url, remembered):
    with folder.lock("launcher") as lock:
        bring_buffer(folder, url, False, lock)
    assert (folder.path / "redis.json").read_text() == f'{{"url": "{remembered}"}}\n'


def test_remembered_redis_is_used_unless_it_is_gone(folder, redis_url):
    with folder.lock("launcher") as lock:
        bring_buffer(folder, f"{redis_url}.gone", False, lock)
        with pytest.raises(InputError, match=r"does not answer.* use --redis own"):
            redis_for(folder, None)
        assert redis_for(folder, "own") is None
        assert "nothing is copied" in bring_buffer(folder, redis_url, False, lock)
    assert redis_for(folder, None) == redis_url


def test_redis_that_only_a_strangers_run_names_is_not_contacted(folder, store, redis_url):
    (folder.path / "redis.json").write_text(f'{{"url": "{redis_url}?db=7"}}')
    before = store.info("stats")["total_connections_received"]
    with pytest.raises(InputError, match=r"you have not used here\. Name it with --redis"):
        redis_for(folder, None)
    with folder.lock("launcher") as lock:
        assert bring_buffer(folder, redis_url, False, lock) is None
    assert store.info("stats")["total_connections_received"] == before


@pytest.mark.slow
def test_buffer_follows_the_run_to_a_given_redis_and_back(folder, store, redis_url):
    run_id = folder.run_id
    store.set("repertory:{another}:main:page:0", b"theirs")
    with folder.lock("launcher") as lock:
        with own_server(folder, lock) as url, redis.Redis.from_url(url) as own:
            fill(own, run_id, 1, b"first")
        store.config_set("maxmemory", 1)
        with pytest.raises(InputError, match="still in the old one"):
            bring_buffer(folder, redis_url, False, lock)
        assert redis_for(folder, None) is None
        store.config_set("maxmemory", 0)
        assert "Copied" in bring_buffer(folder, redis_url, False, lock)
        assert pages(store, run_id) == [b"first"] * 2

        fill(store, run_id, 2, b"second")
        assert bring_buffer(folder, f"{redis_url}?db=0", False, lock) is None
        with own_server(folder, lock) as url, redis.Redis.from_url(url) as own:
            assert "Copied" in bring_buffer(folder, url, True, lock)
            assert pages(own, run_id) == [b"second"] * 2
    assert redis_for(folder, None) is None
    assert store.get("repertory:{another}:main:page:0") == b"theirs"
