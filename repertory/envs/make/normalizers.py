"""Finds wrappers that scale observations or rewards by statistics that they gather as they go.

Each copy would have statistics of its own, and no checkpoint would have any. So evaluation would
show the policy other inputs than training did, and report returns in no fixed unit.
"""

from collections.abc import Iterator
from typing import Any

from gymnasium.vector import AsyncVectorEnv

# By the attribute that holds the statistics in Gymnasium, Gym and Stable-Baselines3.
_SCALED = {"obs_rms": "observations", "return_rms": "rewards", "ret_rms": "rewards"}
_SB3_SWITCHES = {"observations": "norm_obs", "rewards": "norm_reward"}


def running_normalizers(env: Any, env_id: str) -> str | None:
    """Returns a message that names such wrappers and the cure, or None if there are none."""
    found = sorted({pair for part in _parts(env, set()) for pair in _scaled_by(part)})
    if not found:
        return None
    wrappers = " and ".join(dict.fromkeys(name for _, name in found))
    kinds = list(dict.fromkeys(kind for kind, _ in found))
    keys = " and ".join(f"normalize.{kind}" for kind in kinds)
    return (
        f"{env_id} scales its {' and '.join(kinds)} by running statistics, in {wrappers}. "
        "Those differ from copy to copy and are not saved with the policy, so its scores "
        f"would be false. Remove that, and set {keys} to true."
    )


def _parts(env: Any, seen: set[int]) -> Iterator[Any]:
    """Yields an environment, and all others that it holds, under whatever name."""
    if id(env) in seen or not (hasattr(type(env), "step") and hasattr(type(env), "reset")):
        return
    seen.add(id(env))
    yield env
    for value in list(getattr(env, "__dict__", {}).values()):
        for part in value[:1] if isinstance(value, list | tuple) else [value]:
            yield from _parts(part, seen)


def _scaled_by(part: Any) -> Iterator[tuple[str, str]]:
    """Yields what a wrapper scales, with its name. Statistics that are frozen do no harm."""
    own = getattr(part, "__dict__", {})
    is_frozen = own.get("_update_running_mean") is False or own.get("training") is False
    for attribute, kind in _SCALED.items():
        if attribute in own and not is_frozen and own.get(_SB3_SWITCHES[kind], True):
            yield kind, type(part).__name__
        elif isinstance(part, AsyncVectorEnv) and _is_running_in(part, attribute):
            yield kind, "a wrapper of its copies"


def _is_running_in(env: AsyncVectorEnv, attribute: str) -> bool:
    names = (attribute, "update_running_mean")
    has_both = all(all(env.call("has_wrapper_attr", name)) for name in names)
    return has_both and any(env.get_attr("update_running_mean"))
