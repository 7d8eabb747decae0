"""The tokens of a service that was given none, and how this user's other processes find them."""

import json
import secrets
import socket
from contextlib import suppress

from repertory.system.home import delete_state, read_state, write_state
from repertory.transport.addresses import is_loopback, split_address

ROLES = ("learner", "actor", "client")

Tokens = dict[str, str]
"""The token of each role."""


def new_tokens() -> Tokens:
    return {role: secrets.token_hex(24) for role in ROLES}


def tokens_at(address: str) -> Tokens:
    """Returns the tokens that are known for an address, which may be none.

    On loopback, the first of a service and its clients makes them, so they may start in any order.
    """
    text = read_state(_name(address))
    if text is None and is_loopback(split_address(address)[0]):
        with suppress(OSError):
            text = write_state(_name(address), json.dumps(new_tokens()))
    return dict(json.loads(text or "{}"))


def publish(address: str, tokens: Tokens) -> None:
    withdraw(address)
    with suppress(OSError):
        write_state(_name(address), json.dumps(tokens))


def withdraw(address: str) -> None:
    delete_state(_name(address))


def _name(address: str) -> str:
    """Names the tokens' file by the host too, since machines may share a home."""
    host, port = split_address(address)
    return f"tokens/{socket.gethostname() if is_loopback(host) else host}-{port}"
