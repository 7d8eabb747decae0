"""Gives each copy a worker process where copies in one process would disturb each other."""

from collections.abc import Callable
from functools import partial

from gymnasium.envs.registration import EnvSpec

from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.config.schema import EnvConfig
from repertory.envs.check.interference import copies_interfere
from repertory.envs.check.probe import Probe
from repertory.envs.make.find import find_env
from repertory.system.watchdog import Heartbeat

# Their environments and wrappers keep all their state in the object.
SOUND_PACKAGES = ("gymnasium.", "ale_py.", "mpe2.", "pettingzoo.", "repertory.demos.")


def isolated(
    draft: Draft, plan: Plan, tried: Probe, heartbeat: Heartbeat, note: Callable[[str], None]
) -> Draft | None:
    """The draft with workers, or None if the plan can stay as it is."""
    config = plan.config
    is_alone = config.collect.streams == 1 and not config.evaluation.episodes
    if config.collect.workers is True or is_alone or tried.is_vector or _is_sound(config.env):
        return None
    if not copies_interfere(config.env, heartbeat):
        return None
    cause = f"Copies of {config.env.id} disturb each other when they share a process"
    if draft.config.collect.workers is False:
        draft.refuse("collect.workers", f"is false. {cause}, so set it to true")
    note(f"{cause}, so each gets a worker.")
    return draft.ruled({"collect": {"workers": True}}, "check: copies disturb each other")


def _is_sound(config: EnvConfig) -> bool:
    found = find_env(config.id)
    maker = found.entry_point if isinstance(found, EnvSpec) else found
    if isinstance(maker, partial):  # A game from PettingZoo's registry.
        maker = maker.func
    source = maker if isinstance(maker, str) else f"{getattr(maker, '__module__', '')}."
    wrappers = [wrapper.id for wrapper in config.wrappers if ":" in wrapper.id]
    return all(name.startswith(SOUND_PACKAGES) for name in (source, *wrappers))
