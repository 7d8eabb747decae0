"""Refuses logs from which the learner would learn something that did not happen."""

import numpy as np

from repertory.errors import InputError
from repertory.experience.rows import FIRST, Array, Rows, is_step
from repertory.logs.episodes import Episode
from repertory.spaces.actions import choices
from repertory.spaces.agent import MASK, Spaces


def require_masks(spaces: Spaces, episodes: list[Episode], algorithm: str) -> None:
    """Refuses a log without masks, for an algorithm that bootstraps from the best legal action."""
    if spaces.mask == MASK and MASK not in episodes[0].observations:
        raise InputError(
            f"It has no {MASK}, so {algorithm} would count on illegal actions. "
            "Add one for each observation."
        )


def require_exact(spaces: Spaces, episodes: list[Episode], rows: Rows) -> None:
    """Refuses illegal actions, and stacks of frames that rows could not give back."""
    if spaces.mask and len(illegal := np.flatnonzero(_is_illegal(rows, spaces))):
        starts = np.flatnonzero(rows["flags"][: illegal[0] + 1] & FIRST)
        raise InputError(
            f"In episode {len(starts) - 1}, the action at step {illegal[0] - starts[-1]} is one "
            f"that its {MASK} rules out. A mask is true for the legal actions of its own step."
        )
    if not (stack := spaces.stack):
        return
    for number, episode in enumerate(episodes):
        for leaf in spaces.leaves:
            if not _is_stack(episode.observations[leaf.name][:-1], stack.pads_with_zeros):
                raise InputError(
                    f"In episode {number}, {leaf.name} is not the last frames of one episode, "
                    "oldest first, from its start. Stack them as the environment does."
                )


def _is_illegal(rows: Rows, spaces: Spaces) -> Array:
    """Says for each row whether it is a step whose action its mask rules out."""
    count, sizes = len(rows), choices(spaces.action).ravel()
    masks = np.hstack([rows[name].reshape(count, -1) for name in spaces.mask_fields])
    taken = rows["action"].reshape(count, -1)[:, : len(sizes)].astype(np.int64)
    is_legal = np.take_along_axis(masks, taken + sizes.cumsum() - sizes, axis=1).all(1)
    return np.asarray(is_step(rows["flags"]) & ~is_legal)


def _is_stack(stacks: Array, pads_with_zeros: bool) -> bool:
    """Whether its newest frames, which are all that rows keep, give back the others."""
    padding = 0 if pads_with_zeros else stacks[0, -1]
    return bool((stacks[0, :-1] == padding).all() and (stacks[1:, :-1] == stacks[:-1, 1:]).all())
