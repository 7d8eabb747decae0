"""The key `columns`, which says where a log keeps what."""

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
    """The observation's columns, or for a Dict or Tuple `{KEY: [COLUMN, ...]}`."""
    next_observation: Names = []
    """The columns of the observation that each step led to, if the log has them."""
    action: Names = []
    """The columns of the action, as the environment took it."""
    action_mask: Annotated[list[str], BeforeValidator(_as_names)] = []
    """The columns that are true for the legal discrete actions."""
    reward: Name | None = None
    """The reward's column."""
    terminated: StrictBool | Name | None = None
    """The column that marks terminal steps, or true or false for the end of every episode."""
    truncated: Literal[False] | Name | None = None
    """The column that marks time limits. False passes over one that only has the usual name."""
    episode: Literal[False] | Name | None = None
    """A column whose value changes when an episode ends. False passes over one with the usual
    name."""
    decimal: Literal[".", ","] | None = None
    """A table's decimal mark, where its numbers do not show it."""
