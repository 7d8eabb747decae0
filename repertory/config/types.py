"""Building blocks for config sections, which accept values as people write them."""

import math
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

_INFINITE = (math.inf, -math.inf)


class Section(BaseModel):
    """A group of keys. Unknown ones are refused."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
        ser_json_inf_nan="constants",  # As null, a NaN under `algo` would turn its key off.
    )


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    if isinstance(value, str):
        for kind in (int, float):
            try:
                return kind(value)
            except ValueError:
                continue
    return value


def _size(value: Any) -> Any:
    """Refuses a size that is infinite as a float, for which pydantic raises OverflowError."""
    value = _number(value)
    if isinstance(value, str | int | float) and (len(str(value)) > 100 or value in _INFINITE):
        raise ValueError("must be a size, such as 256MB")
    return value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def as_read(value: Any) -> Any:
    """What a number or a word comes to, however it was written."""
    return _lower(_number(value)) if isinstance(value, str) else value


def _one_message(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except ValueError:
        raise ValueError("must be auto, true or false") from None


AnyCase = BeforeValidator(_lower)
Switch = Annotated[bool | Literal["auto"], AnyCase, WrapValidator(_one_message)]

Number = Annotated[float, BeforeValidator(_number)]
"""A finite number, which may be written as text, such as `1e-3`."""
Positive = Annotated[Number, Field(gt=0)]
"""A number above 0."""
NonNegative = Annotated[Number, Field(ge=0)]
"""A number that is 0 or more."""
Fraction = Annotated[Number, Field(ge=0, le=1)]
"""A number from 0 to 1."""
Whole = Annotated[int, Field(ge=0, lt=2**62), BeforeValidator(_number)]
"""An integer that is 0 or more."""
Count = Annotated[int, Field(ge=1, lt=2**62), BeforeValidator(_number)]
Size = Annotated[int, Field(ge=1, le=2**24), BeforeValidator(_number)]
"""An integer from 1 to 2^24."""
Bytes = Annotated[ByteSize, Field(ge=1, lt=2**62), BeforeValidator(_size)]
