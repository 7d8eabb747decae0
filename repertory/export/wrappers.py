"""Lists the wrappers between the environment and the policy. No export has them inside."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Self

from gymnasium.envs.registration import EnvSpec

from repertory.config import trust
from repertory.config.schema import NO_ENV, EnvConfig
from repertory.config.secrets import without_secrets
from repertory.envs.make.find import find_env
from repertory.errors import RepertoryError
from repertory.runs.checkpoint import Checkpoint
from repertory.system.user_code import add_import_path


@dataclass(frozen=True)
class Wrappers:
    listed: list[dict[str, Any]]
    """The wrappers, innermost first, each with its `id`, its `kwargs`, and where it is `from`."""
    is_complete: bool
    """False if the environment's registration could not be looked up."""

    @classmethod
    def of(cls, saved: Checkpoint) -> Self:
        """Lists a checkpoint's wrappers as stored, so that no variable's value gets into a file."""
        config = json.loads(saved.config)
        may_import = all(map(trust.is_trusted, trust.all_claims(config, saved.spaces)))
        registered = _registered(EnvConfig.model_validate(config["env"]), may_import)
        given = [
            _entry(wrapper["id"], wrapper.get("kwargs", {}), "env.wrappers")
            for wrapper in config["env"].get("wrappers", [])
        ]
        return cls([*(registered or []), *given], registered is not None)

    @property
    def usage(self) -> str:
        """Sentences that say where a file's inputs come from, and where its outputs go."""
        sentences = []
        if self.listed:
            names = ", ".join(wrapper["id"] for wrapper in self.listed)
            sentences.append(
                f"The environment's wrappers are not inside this file: {names}, innermost first, "
                "with their arguments in `wrappers`. The inputs are what the outermost one "
                "returns, and the actions are for that one to take, both as `spaces` describes "
                "them. Without the wrappers, do to observations and actions what they did."
            )
        if not self.is_complete:
            sentences.append(
                "The environment could not be loaded when this file was made, so any wrappers of "
                "its registration are not listed. Inputs and actions lie outside those too."
            )
        return " ".join(sentences) or "The environment takes each action as it is."


def _registered(env: EnvConfig, may_import: bool) -> list[dict[str, Any]] | None:
    """Lists a registration's wrappers, or gives None if its code is missing or not trusted."""
    if env.spaces is not None or env.id == NO_ENV or env.backend != "gymnasium":
        return []
    if may_import:
        add_import_path(env.import_path)
    elif ":" in env.id:
        return None
    try:
        found = find_env(env.id)
    except RepertoryError:
        return None
    specs = found.additional_wrappers if isinstance(found, EnvSpec) else ()
    return [_entry(spec.entry_point, spec.kwargs or {}, "registration") for spec in specs]


def _entry(reference: str, kwargs: Mapping[str, Any], source: str) -> dict[str, Any]:
    """Describes a wrapper without its folder. An infinite number becomes null, as in `spaces`."""
    text = json.dumps(kwargs, default=_plain, skipkeys=True)
    plain = json.loads(text, parse_constant=lambda _: None)
    entry = {"id": PurePath(reference).name, "kwargs": plain, "from": source}
    return dict(without_secrets(entry))


def _plain(value: Any) -> Any:
    """Makes any argument fit for JSON. Arrays become lists, and other objects are named."""
    if hasattr(value, "tolist") and not isinstance(value, type):
        return value.tolist()
    return f"<{getattr(value, '__name__', type(value).__name__)}>"
