"""Addresses of the form HOST:PORT."""

import ipaddress
import re

from repertory.errors import InputError


def split_address(address: str) -> tuple[str, int]:
    match = re.fullmatch(r"(\[[^\]]+\]|[^\s:/]+):(\d{1,5})", address)
    if not match or int(match[2]) > 65_535:
        raise InputError(f"{address!r} is not an address. Write HOST:PORT, as in 127.0.0.1:50051.")
    return match[1], int(match[2])


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
