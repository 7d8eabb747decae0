"""Python values that JSON lacks, such as tuples, in a form that a config can hold.

Each is a mapping with one key, its tag: `{"$tuple": [1, 2]}`.
"""

import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path, PurePath
from typing import Any

from repertory.config.bounds import MAX_VALUES
from repertory.system.secret_store import look_up

VARIABLE = "$env"


def _numpy(parts: Mapping[str, Any]) -> Any:
    import numpy as np  # Most commands do without it.

    if (dtype := np.dtype(parts["dtype"])).kind not in "biuf" and dtype != np.str_:
        raise ValueError(f"it cannot hold {dtype}")
    array = np.array(parts["value"], dtype).reshape(parts.get("shape", np.shape(parts["value"])))
    return array if "shape" in parts else array[()]


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,200}", name):
        raise ValueError("it must be the name of a variable")
    return name


_READERS: dict[str, Callable[[Any], Any]] = {
    "$tuple": tuple,
    "$set": set,
    "$dict": dict,
    "$float": float,
    "$path": Path,
    "$bytes": bytes.fromhex,
    "$numpy": _numpy,
    VARIABLE: _variable_name,
}


def is_tagged(value: Any) -> bool:
    return isinstance(value, Mapping) and len(value) == 1 and next(iter(value)) in _READERS


def encoded(value: Any) -> Any:
    """What has no tag is left as it is, for pydantic to accept or refuse."""
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        if value.size > MAX_VALUES:
            raise ValueError(f"must have at most {MAX_VALUES:,} numbers")
        dtype = "str" if value.dtype.kind == "U" else str(value.dtype)
        shape = {"shape": list(value.shape)} if type(value).__name__ == "ndarray" else {}
        return {"$numpy": {"dtype": dtype, **shape, "value": encoded(value.tolist())}}
    if isinstance(value, Mapping):
        if all(type(key) is str for key in value):
            return {key: encoded(item) for key, item in value.items()}
        return {"$dict": [[encoded(key), encoded(item)] for key, item in value.items()]}
    if isinstance(value, list):
        return [encoded(item) for item in value]
    if type(value) is tuple:
        return {"$tuple": encoded(list(value))}
    if type(value) is set:
        return {"$set": encoded(sorted(value, key=repr))}
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if isinstance(value, PurePath):
        return {"$path": str(value)}
    return {"$bytes": value.hex()} if isinstance(value, bytes) else value


def decoded(value: Any, read_variable: Callable[[str], Any] = look_up) -> Any:
    """Raises ValueError for a tag whose value does not fit it."""
    if isinstance(value, list):
        return [decoded(item, read_variable) for item in value]
    if not isinstance(value, dict):
        return value
    inner = {key: decoded(item, read_variable) for key, item in value.items()}
    if not is_tagged(value):
        return inner
    ((tag, given),) = inner.items()
    try:
        read = _READERS[tag](given)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"must have a valid {tag} ({error})") from None
    return read_variable(read) if tag == VARIABLE else read
