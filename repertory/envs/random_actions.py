"""Random legal actions."""

import numpy as np
from gymnasium.spaces import Box

from repertory.experience.rows import Array
from repertory.spaces.agent import Observations, Spaces, center_and_radius, choices
from repertory.spaces.game import TeamSpaces


def random_actions(spaces: Spaces, shown: Observations, rng: np.random.Generator) -> Array:
    """One for each of a batch of observations, as a policy would give them."""
    count = len(shown[spaces.leaves[0].name])
    if isinstance(spaces, TeamSpaces):
        members = enumerate(spaces.members)
        parts = [random_actions(own, spaces.of_agent(i, shown), rng) for i, own in members]
        return np.hstack([part.reshape(count, -1) for part in parts]).astype(np.float32)
    shape = (count, *spaces.action_field.shape)
    if isinstance(spaces.action, Box):
        center, radius = center_and_radius(spaces.action)
        return (center + radius * rng.uniform(-1, 1, shape)).astype(np.float32)
    draws = rng.random((count, spaces.mask_size))
    if spaces.mask:
        sizes = spaces.mask_fields.items()
        draws += np.hstack([shown[name].reshape(count, -1)[:, -n:] for name, n in sizes]) != 0
    elements = np.split(draws, np.cumsum(choices(spaces.action))[:-1], axis=1)
    return np.stack([element.argmax(1) for element in elements], axis=1).reshape(shape)
