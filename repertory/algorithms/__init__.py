"""The algorithms. Each is one file that ends in an `ALGORITHM`; `interface` says what that is."""

import importlib

from repertory.algorithms.interface import Algorithm
from repertory.errors import InputError, suggestion

NAMES = ("ppo", "td3")


def find(name: str) -> Algorithm:
    if name not in NAMES:
        raise InputError(f"There is no algorithm {name}. {suggestion(name, NAMES)}")
    algorithm: Algorithm = importlib.import_module(f"{__name__}.{name}").ALGORITHM
    return algorithm
