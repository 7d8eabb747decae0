"""The values of the variables that configs name in place of secrets."""

import hmac
import json
import os
import re
import secrets
from typing import Any

from repertory.errors import InputError
from repertory.system.home import read_state, write_state

PREFIX = "REPERTORY_SECRET_"
"""Starts the names that stand for secrets which were written out in a config."""


def keep(label: str, value: str | int) -> str:
    """Stores a secret under a variable's name, which follows from it but reveals nothing."""
    stem = PREFIX + re.sub(r"[^A-Z0-9]+", "_", label.upper())[:40]
    text = json.dumps(value)
    try:
        key = write_state("key", secrets.token_hex(32))
        name = f"{stem}_{hmac.digest(key.encode(), text.encode(), 'sha256').hex()[:8].upper()}"
        write_state(f"secrets/{name}", text)
    except OSError:  # With no home to write to, it lasts for this process and its children.
        name = f"{stem}_{secrets.token_hex(4).upper()}"
        os.environ[name] = str(value)
    return name


def look_up(name: str) -> Any:
    if name in os.environ:
        return os.environ[name]
    if name.startswith(PREFIX) and (text := read_state(f"secrets/{name}")) is not None:
        return json.loads(text)
    is_ours = name.startswith(PREFIX)
    origin = ", in place of a secret that only the run's owner has" if is_ours else ""
    raise InputError(f"The config names the variable {name}{origin}, and it is not set. Set it.")
