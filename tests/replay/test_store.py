import pytest
import redis

from repertory_replay.store import TableStore
from tests.replay.tables import buffer


def opened(client):
    table = TableStore(client, "run", buffer())
    table.open()
    return table


def test_earlier_epochs_writer_is_cut_off(store):
    old, _ = opened(store), opened(store)
    with pytest.raises(redis.ConnectionError):
        old.advance([0], 1, 8)


def test_cut_off_connection_is_not_used_again(store):
    """While Redis's child holds a copy of the socket, a client cannot tell that it was closed."""
    old = opened(store)
    store.config_set("rdb-key-save-delay", 500_000)
    store.bgsave()
    store.config_set("rdb-key-save-delay", 0)
    new = opened(store)
    old.close()
    assert store.ping()
    assert new.journal().position == 0
