"""The key `columns`, which says where a log keeps what. docs/sparse.md explains it."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, StrictBool

from repertory.config.types import Section


def _as_name(value: Any) -> Any:
    """A table without names for its columns has numbers for a header."""
    return str(value) if type(value) is int else value


def _as_names(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _as_names(names) for key, names in value.items()}
    return [_as_name(name) for name in (value if isinstance(value, list) else [value])]


Name = Annotated[str, BeforeValidator(_as_name)]
Names = Annotated[list[str] | dict[str, list[str]], BeforeValidator(_as_names)]
"""The columns of a space, or those of each of its parts."""


class ColumnsConfig(Section):
    observation: Names = []
    next_observation: Names = []
    action: Names = []
    action_mask: Annotated[list[str], BeforeValidator(_as_names)] = []
    reward: Name | None = None
    terminated: StrictBool | Name | None = None
    """In place of a column, it may say whether every episode ends so, or none."""
    truncated: Literal[False] | Name | None = None
    """False passes over a column that only has the usual name, as it does for `episode`."""
    episode: Literal[False] | Name | None = None
    decimal: Literal[".", ","] | None = None
