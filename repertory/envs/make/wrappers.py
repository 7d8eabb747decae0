"""Finds the wrappers that a config lists. A name without a module is one of Gymnasium's own."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

from repertory.config.schema import Reference
from repertory.errors import InputError
from repertory.system.tensors import to_host
from repertory.system.user_code import callable_in, import_module, parameters_of


def wrapper_call(reference: Reference) -> tuple[Callable[..., Any], dict[str, Any]]:
    """Returns the wrapper and its arguments. Gymnasium's insist on tuples, arrays and dtypes."""
    module_name, _, name = reference.id.rpartition(":")
    if not module_name:
        module_name, name = "gymnasium.wrappers", name.removeprefix("gymnasium.wrappers.")
    wrapper = callable_in(import_module(module_name), module_name, name, set())
    arguments = reference.arguments
    if not getattr(wrapper, "__module__", "").startswith("gymnasium."):
        return wrapper, arguments
    for name, parameter in parameters_of(wrapper).items():
        value, wanted = arguments.get(name), str(parameter.annotation)
        try:
            if isinstance(value, list) and "tuple" in wanted:
                arguments[name] = tuple(value)
            elif isinstance(value, list) and "ndarray" in wanted:
                arguments[name] = np.array(value, np.float32)
            elif isinstance(value, str) and name == "dtype":
                arguments[name] = np.dtype(value.lower()).type
        except (TypeError, ValueError) as error:
            raise InputError(f"{reference.id} cannot take this {name}: {error}.") from None
    return wrapper, arguments


def copied(observation: Any) -> Any:
    try:
        return deepcopy(observation)
    except RuntimeError:  # It holds a tensor that has a gradient.
        return deepcopy(to_host(observation))
