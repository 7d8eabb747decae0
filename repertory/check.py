"""Tries a config, its environment and its algorithm, without starting any service."""

from repertory.config.draft import Draft
from repertory.envs.copies import make_copies
from repertory.envs.factory import EnvFactory
from repertory.envs.probe import probe
from repertory.plan import Plan, checked_algorithm
from repertory.watchdog import Pulse, watching


def check(draft: Draft) -> tuple[Plan, list[str]]:
    """The plan, and the faults that the environment got over."""
    checked_algorithm(draft)
    env = draft.config().env
    pulse = Pulse()
    with watching(pulse, env.timeout):
        copies = make_copies(EnvFactory(env), 0, 1, pulse)
        try:
            return Plan.resolve(draft, copies.spaces, copies.fixed_size), probe(copies)
        finally:
            copies.close()
