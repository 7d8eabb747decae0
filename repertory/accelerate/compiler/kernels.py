"""Finds the kernels that do one of torch's operations. One that has no rule stays with torch."""

from typing import Any

from repertory.accelerate.compiler import elementwise, indexing, matrices, reductions
from repertory.accelerate.compiler.loops import TYPES, Call, Loop, View

_RULES = elementwise.RULES | indexing.RULES | matrices.RULES | reductions.RULES
_ADDING_IN_PLACE = ("aten::addmm_", "aten::baddbmm_")
"""The product would overwrite what is to be added to it."""


def calls_for(
    function: Any, arguments: dict[str, Any], result: Any, views: list[View]
) -> list[Call]:
    """Nothing if torch has to do it. `views` are all the tensors in the arguments and result."""
    name = function._schema.name.partition("::")[2].strip("_")
    has_out = any(argument.is_out for argument in function._schema.arguments)
    if function.namespace not in ("aten", "mkldnn") or (has_out and name != "cat"):
        return []
    if function._schema.name in _ADDING_IN_PLACE:
        return []
    if name not in _RULES or any(view.dtype not in TYPES or 0 in view.shape for view in views):
        return []
    kernels = _RULES[name](name, result, **arguments)
    return [kernel.call() if isinstance(kernel, Loop) else kernel for kernel in kernels]
