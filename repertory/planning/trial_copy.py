"""A copy of the environment on which one part of a config is tried."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.config.scenarios import in_scenario
from repertory.envs.make.factory import EnvFactory
from repertory.envs.step.copies import Copies, make_copies, require_spaces
from repertory.errors import InputError
from repertory.system.watchdog import Heartbeat, watching


@contextmanager
def trial_copy(draft: Draft, key: str, plan: Plan, scenario: str | None = None) -> Iterator[Copies]:
    """Errors name that `key`. Close one before making the next, in case it holds a port."""
    config = plan.config
    try:
        env = config.env if scenario is None else in_scenario(config, scenario).env
        heartbeat = Heartbeat()
        factory = EnvFactory(env, seeds_each=bool(config.curriculum))
        with (
            watching(heartbeat, env.timeout),
            closing(make_copies(factory, 0, 1, heartbeat)) as copies,
        ):
            require_spaces(copies, plan.spaces, env.id)
            yield copies
    except InputError as error:
        raise InputError(f"{draft.place(key)}{key}: {error}") from None
