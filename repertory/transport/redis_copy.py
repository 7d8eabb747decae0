"""Copies a run's keys from one Redis to another. docs/reference/formats.md lists them."""

from contextlib import suppress
from typing import Any

import redis

from repertory.errors import InputError


def copy_run(source: Any, target: Any, run_id: str) -> bool:
    """Copies all shards' keys. Returns False if the target's are as new, as on the same server.

    It uses plain commands, since Redis and Valkey cannot read each other's dumps.
    """
    head = f"repertory:{{{run_id}}}:run".encode()
    try:
        if int(source.hget(head, "epoch") or 0) <= int(target.hget(head, "epoch") or 0):
            return False
        _delete(target, run_id)
        try:
            # With the epoch last, a copy that is cut off is made again.
            for key in sorted(_keys(source, run_id), key=lambda key: key == head):
                if source.type(key) == b"hash":
                    target.hset(key, mapping=source.hgetall(key))
                else:
                    target.set(key, source.get(key))
        except BaseException:
            with suppress(redis.RedisError):
                _delete(target, run_id)
            raise
    except redis.RedisError as error:
        raise InputError(
            f"Cannot copy the run's replay buffer to its new Redis: {str(error).rstrip('.')}. It "
            "is still in the old one. Give the new one more memory, or leave out --redis."
        ) from None
    return True


def _keys(client: Any, run_id: str) -> set[bytes]:
    patterns = (f"repertory:{{{run_id}}}:*", f"repertory:{{{run_id}-*")
    return {key for pattern in patterns for key in client.scan_iter(pattern, count=1000)}


def _delete(client: Any, run_id: str) -> None:
    if keys := _keys(client, run_id):
        client.unlink(*keys)
