"""Finds and seeds the random generators of a process, wherever its code keeps them."""

import ctypes
import gc
import random
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

_KINDS = (np.random.Generator, np.random.RandomState, random.Random)


def generators() -> list[Any]:
    """Returns all but those hidden by `gc.freeze`. Torch's are found only as modules' globals."""
    found = [each for each in gc.get_objects() if issubclass(type(each), _KINDS)]
    if torch := sys.modules.get("torch"):
        for module in list(sys.modules.values()):
            values = getattr(module, "__dict__", {}).values()
            found += [each for each in values if type(each) is torch.Generator]
    return found


def seed_all(found: Iterable[Any], next_seed: Callable[[], int]) -> None:
    """Gives a `next_seed()` to these and to the global generators of Python, NumPy, C and torch."""
    random.seed(next_seed())
    np.random.seed(next_seed())
    ctypes.CDLL(None).srand(next_seed())
    if torch := sys.modules.get("torch"):
        torch.manual_seed(next_seed())
    for generator in found:
        if isinstance(generator, np.random.Generator):
            bits = generator.bit_generator
            bits.state = type(bits)(next_seed()).state
        elif isinstance(generator, np.random.RandomState | random.Random):
            generator.seed(next_seed())
        else:
            generator.manual_seed(next_seed())
