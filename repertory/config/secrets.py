"""Takes secrets out of a config as it is read, so that nothing that is stored or sent has them."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from repertory.config.literals import VARIABLE, is_tagged
from repertory.system import secret_store

HIDDEN = "(hidden)"

_ARGUMENTS = ("kwargs", "set")
_PASSWORD = r"password|passwd|passphrase|pwd"
_KEY = r"(api|access|account|app|auth|client|licen[cs]e|private|secret|subscription)_?key"
_CERTAIN = re.compile(rf"(^|_)({_PASSWORD}|{_KEY})$")
_LIKELY = re.compile(r"(^|_)(secret|token|credentials?|auth|authorization|cookie)$")
_LEAST_LENGTH = 8
"""A shorter `token` or `secret` is more likely a part of the task, as in a word game."""
_IN_TEXT = re.compile(
    r"(?P<user>://[^/@\s:]*:)[^@\s]+(?=@)|"
    rf"(?P<name>(^|[?&;\s_])({_PASSWORD}|{_KEY}|secret|token|sig|signature)=)[^&;\s]+",
    re.IGNORECASE,
)


def without_secrets(values: Any) -> Any:
    """Each secret among the arguments for the user's code becomes `{$env: NAME}`."""
    if isinstance(values, list):
        return [without_secrets(item) for item in values]
    if not isinstance(values, dict):
        return values
    return {
        key: _masked(value, key, _as_variable) if key in _ARGUMENTS else without_secrets(value)
        for key, value in values.items()
    }


def hidden(key: str, value: Any) -> Any:
    """A dotted key's value for display, without what looks like a secret, as in a URL."""
    return _masked(value, key.rpartition(".")[2], lambda label, secret: HIDDEN)


def without_credentials(text: str) -> str:
    """Hides the password in a URL, and the like of `token=...`."""
    return _IN_TEXT.sub(rf"\g<user>\g<name>{HIDDEN}", text)


def variables_in(values: Any) -> Iterator[str]:
    """The name in every `{$env: NAME}`."""
    if is_tagged(values) and VARIABLE in values:
        yield str(values[VARIABLE])
    elif isinstance(values, dict | list):
        for item in values.values() if isinstance(values, dict) else values:
            yield from variables_in(item)


def unnamed(values: Any) -> Any:
    """The values without their variables' names, which change with a secret. Keys may be dotted."""
    if isinstance(values, dict):
        return {k: None if k.endswith(VARIABLE) else unnamed(v) for k, v in values.items()}
    return [unnamed(item) for item in values] if isinstance(values, list) else values


def _as_variable(label: str, secret: str | int) -> dict[str, str]:
    return {VARIABLE: secret_store.keep(label, secret)}


def _masked(
    value: Any, label: str, replace: Callable[[str, Any], Any], is_within_secret: bool = False
) -> Any:
    """Replaces the secrets in a value. `label` is the innermost key that holds it."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z0-9]+", "_", label).lower()
    is_certain = is_within_secret or bool(_CERTAIN.search(words))
    is_likely = is_certain or bool(_LIKELY.search(words))
    if is_tagged(value):
        ((tag, inner),) = value.items()
        has_items = tag in ("$tuple", "$set", "$dict")
        return {tag: _masked(inner, label, replace, is_within_secret)} if has_items else value
    if isinstance(value, dict):
        return {key: _masked(item, str(key), replace, is_likely) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_masked(item, label, replace, is_likely) for item in value)
    if isinstance(value, str) and value:
        is_long = len(value) >= _LEAST_LENGTH
        is_secret = is_certain or (is_likely and is_long) or bool(_IN_TEXT.search(value))
    else:
        is_secret = type(value) is int and bool(_CERTAIN.search(words))
    return replace(words, value) if is_secret else value
