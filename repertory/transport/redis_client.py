"""Connects to Redis."""

import os
import re
import time

import redis

from repertory.errors import InputError

_LOADING_SECONDS = 600


def connect(url: str, is_expected: bool = False) -> redis.Redis:
    """A client that has answered, and that never repeats a command: that could apply it twice.

    A server that `is_expected` is waited for, since it may be restarting.
    """
    shown = re.sub(r"(?<=//).*@|^[^/]*@|\?.*", "", url)  # Without the password.
    try:
        password = os.environ.get("REPERTORY_REDIS_PASSWORD", "").rstrip("\r\n") or None
        client = redis.Redis.from_url(
            url, password=password, socket_timeout=10, socket_connect_timeout=3
        )
    except ValueError:
        raise InputError(
            f"{shown!r} is not a Redis URL. Write redis://HOST:PORT, rediss:// for TLS, or unix:///PATH."
        ) from None
    deadline = time.monotonic() + _LOADING_SECONDS
    while True:
        try:
            client.ping()
        except redis.AuthenticationError:
            raise InputError(
                f"Redis at {shown} does not accept the password. Set REPERTORY_REDIS_PASSWORD."
            ) from None
        except redis.RedisError as error:
            is_coming = is_expected or isinstance(error, redis.BusyLoadingError)
            if not is_coming or time.monotonic() > deadline:
                raise InputError(
                    f"Redis does not answer at {shown}: {error} Start it, or correct --redis."
                ) from None
            time.sleep(0.1)
        else:
            return client
