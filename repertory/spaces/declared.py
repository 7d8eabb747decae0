"""The spaces that a config declares for simulators outside Python, or for logs."""

import dataclasses
import math
from typing import Annotated, Any, Literal

import numpy as np
from gymnasium.spaces import Dict, Sequence, Tuple
from pydantic import BeforeValidator, Field, JsonValue

from repertory.config.draft import Draft
from repertory.config.schema import Config
from repertory.config.types import AnyCase, Section, Size
from repertory.errors import InputError, suggestion
from repertory.experience.rows import DTYPES
from repertory.spaces.agent import MASK, Spaces
from repertory.spaces.game import TeamSpaces
from repertory.spaces.leaves import Space
from repertory.spaces.serialization import build

_MAX_ELEMENTS = 2**24
_KEYS = {
    "Box": {"shape", "low", "high", "dtype"},
    "Discrete": {"n", "start"},
    "MultiDiscrete": {"n", "start"},
    "MultiBinary": {"shape"},
    "Dict": {"spaces"},
    "Tuple": {"spaces"},
    "Sequence": {"item"},
}


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _numbered(value: Any) -> Any:
    return {str(i): part for i, part in enumerate(value)} if isinstance(value, list) else value


class _Space(Section):
    type: Annotated[
        Literal["box", "discrete", "multidiscrete", "multibinary", "dict", "tuple", "sequence"],
        AnyCase,
    ]
    shape: Annotated[list[Size], Field(max_length=8), BeforeValidator(_listed)] = []
    low: JsonValue = None
    high: JsonValue = None
    dtype: Annotated[str, AnyCase] = "float32"
    n: Annotated[list[Size], BeforeValidator(_listed)] = []
    start: Annotated[int, Field(ge=-(2**31), le=2**31)] = 0
    spaces: Annotated[dict[str, dict[str, JsonValue]], BeforeValidator(_numbered)] = {}
    item: dict[str, JsonValue] = {}


class _Agent(Section):
    observation: dict[str, JsonValue]
    action: dict[str, JsonValue]
    action_mask: bool = False


class _Game(Section):
    agents: Annotated[dict[str, dict[str, JsonValue]], Field(min_length=1, max_length=1024)]
    takes_turns: bool = False


def declared_spaces(draft: Draft) -> Spaces:
    given, key = draft.config.env.spaces or {}, "env.spaces"
    if "agents" not in given:
        return _agent(draft, given, key, is_in_game=False)
    game = draft.validate(_Game, given, f"{key}.")
    agents = {
        name: _agent(draft, own, f"{key}.agents.{name}", is_in_game=True)
        for name, own in game.agents.items()
    }
    return TeamSpaces.joining(agents, takes_turns=game.takes_turns)


def logged_spaces(config: Config) -> Spaces | None:
    """Returns the spaces that `logged_spaces` declares, if it is set."""
    if config.logged_spaces is None:
        return None
    draft = Draft({"env": config.env.model_dump()})
    return _agent(draft, config.logged_spaces, "logged_spaces", is_in_game=False)


def _agent(draft: Draft, values: Any, key: str, is_in_game: bool) -> Spaces:
    agent = draft.validate(_Agent, values, f"{key}.")
    observation = _space(draft, agent.observation, f"{key}.observation")
    action = _space(draft, agent.action, f"{key}.action")
    try:
        spaces = Spaces.of(observation, action, max_items=draft.config.env.max_items)
    except InputError as error:
        raise InputError(f"{draft.place(key)}{key}: {error}") from None
    if agent.action_mask and not spaces.mask_size:
        key = f"{key}.action_mask"
        raise InputError(f"{draft.place(key)}{key} needs discrete actions. Remove it.")
    # As in any game, every agent with discrete actions has a mask.
    has_mask = (agent.action_mask or is_in_game) and spaces.mask_size and not spaces.mask
    return dataclasses.replace(spaces, mask=MASK) if has_mask else spaces


def _space(draft: Draft, values: Any, key: str) -> Space:
    given = draft.validate(_Space, values, f"{key}.")
    kind = next(kind for kind in _KEYS if kind.lower() == given.type)
    try:
        _check(given, kind)
        if kind == "Sequence":
            return Sequence(_space(draft, given.item, f"{key}.item"))
        if kind in ("Dict", "Tuple"):
            parts = {n: _space(draft, v, f"{key}.spaces.{n}") for n, v in given.spaces.items()}
            return Dict(parts) if kind == "Dict" else Tuple(parts.values())
        return build({"type": kind, **_described(given, kind)})
    except (ValueError, TypeError, OverflowError, AssertionError) as error:
        raise InputError(f"{draft.place(key)}{key} is no valid {kind}: {error}") from None


def _check(given: _Space, kind: str) -> None:
    if extra := sorted(given.model_fields_set - _KEYS[kind] - {"type"}):
        raise ValueError(f"it takes no {extra[0]}. Remove it.")
    for needed in _KEYS[kind] & {"shape", "n", "spaces", "item"}:
        if not getattr(given, needed):
            raise ValueError(f"{needed} is missing. Add it.")
    if given.dtype not in DTYPES:
        raise ValueError(f"there is no dtype {given.dtype}. {suggestion(given.dtype, DTYPES)}")
    if kind == "Discrete" and len(given.n) > 1:
        raise ValueError("n must be one number. For several, use MultiDiscrete.")
    if max(math.prod(given.shape), sum(given.n)) > _MAX_ELEMENTS:
        raise ValueError(f"it has more than {_MAX_ELEMENTS:,} elements. Make it smaller.")


def _described(given: _Space, kind: str) -> dict[str, Any]:
    if kind in ("Discrete", "MultiDiscrete"):
        sizes = given.n[0] if kind == "Discrete" else given.n
        return {"n": sizes, "start": given.start, "shape": [len(given.n)], "dtype": "int64"}
    widest: tuple[float, float] = (0, 1) if given.dtype == "bool" else (-math.inf, math.inf)
    if "int" in given.dtype:
        widest = (np.iinfo(given.dtype).min, np.iinfo(given.dtype).max)
    low, high = map(_bound, (given.low, given.high), widest)
    return {"shape": given.shape, "dtype": given.dtype, "low": low, "high": high}


def _bound(given: Any, widest: float) -> Any:
    if isinstance(given, list):
        return [_bound(item, widest) for item in given]
    return widest if given is None else given
