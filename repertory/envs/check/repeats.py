"""Finds out whether a `reset` without a seed goes back to the last seed, as sumo-rl's does."""

import time
from typing import Any

import numpy as np

from repertory.envs.attributes import layers_of
from repertory.envs.check.probe import random_actions, row_bytes
from repertory.envs.make.reseeding import seedable_envs
from repertory.envs.step.in_process import InProcessCopies
from repertory.experience.rows import FINAL, FIRST, Array

_MAX_STEPS, _MAX_SECONDS = 1000, 1.0
_TRIES = 3


def repeats_episodes(copies: InProcessCopies) -> bool:
    """Returns whether the copies need a seed at every reset for their episodes to differ.

    The same first observation proves nothing. An environment may move on through a data set, and
    a seed might send it back to the start. So the same actions are played in two episodes.
    """
    if copies.faults.factory.config.single_instance:
        return False  # It may be a real device, which must not be driven open loop.
    bare = _innermost(copies)
    if bare is None or type(bare).__module__.startswith("ale_py"):  # A seed reloads its game.
        return False
    for _ in range(_TRIES):
        repeats = _plays_alike(copies)
        if not copies.faults.drain():  # A copy that was rebuilt has had another seed.
            return repeats
    return False


def _plays_alike(copies: InProcessCopies) -> bool:
    copies.reset(range(len(copies)))
    first_row = row_bytes(copies)
    first_generator, first_state = _generator(copies)

    def starts_again() -> bool:
        copies.reset(None)
        generator, state = _generator(copies)
        if generator is first_generator and state != first_state:
            return False  # It draws from `np_random`, and goes on from episode to episode.
        return row_bytes(copies) == first_row

    if not starts_again():  # Most environments are cleared here, without a step.
        return False
    steps = _play(copies)
    if not starts_again():
        return False
    for actions, row in steps:
        copies.step(actions)
        if row_bytes(copies) != row:
            return False
    return True


def _play(copies: InProcessCopies) -> list[tuple[Array, list[bytes]]]:
    """Plays the start of an episode at random, and returns each step's actions and outcome."""
    rng = np.random.default_rng(0)
    deadline = time.monotonic() + _MAX_SECONDS
    steps = []
    for _ in range(_MAX_STEPS):
        actions = random_actions(copies, rng)
        copies.step(actions.copy())
        steps.append((actions, row_bytes(copies)))
        if copies.flags[0] & (FIRST | FINAL) or time.monotonic() > deadline:
            break
    return steps


def _innermost(copies: InProcessCopies) -> Any:
    """Returns the first copy without its wrappers, or None if its resets are out of reach."""
    envs = seedable_envs(copies.first_env)
    return list(layers_of(envs[0]))[-1] if envs else None


def _generator(copies: InProcessCopies) -> tuple[Any, str]:
    """Returns `np_random` and its state. Gymnasium's property would make one that is missing."""
    attributes = getattr(_innermost(copies), "__dict__", {})
    generator = attributes.get("_np_random", attributes.get("np_random"))
    if isinstance(generator, np.random.Generator):
        return generator, repr(generator.bit_generator.state)
    return None, ""
