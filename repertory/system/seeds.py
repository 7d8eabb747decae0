"""Environment seeds, in three ranges that never meet.

Seeds below 2^29 are left to `repertory evaluate`, so a run is scored on episodes that neither
its training nor its choice of checkpoint has seen. All stay below 2^31, as ALE requires.
"""

import numpy as np

HELD_OUT_LIMIT = 2**29
_MAX_COUNT = 2**24
_MAX_EPISODES = _MAX_COUNT // 2


def training_seeds(run_seed: int, epoch: int, lease: int, streams: range) -> list[int]:
    """Returns one seed for each stream."""
    first = _draw(2**30, run_seed, epoch, lease)
    return [first + stream for stream in streams]


def making_seed(run_seed: int) -> int:
    """Returns the first copy's seed, for an environment that takes one when it is made."""
    return _draw(2**30, run_seed)


def generation_seeds(run_seed: int, generation: int, episodes: int) -> list[int]:
    """Returns the seeds that a generation shares. They follow no epoch, so a crash changes none."""
    first = _draw(2**30, run_seed, 0, generation)
    return list(range(first, first + episodes))


def selection_seeds(run_seed: int, episodes: int) -> list[int]:
    """Returns the seeds of every evaluation in a run, so that none draws easier episodes."""
    first = _draw(HELD_OUT_LIMIT, run_seed)
    return list(range(first, first + episodes))


def final_seeds(run_seed: int, episodes: int) -> list[int]:
    """Returns the seeds of the reported score, beyond all that chose the best checkpoint."""
    first = _draw(HELD_OUT_LIMIT, run_seed) + _MAX_EPISODES
    return list(range(first, first + episodes))


def replacement_seed(rng: np.random.Generator) -> int:
    """Returns a seed for a rebuilt copy. Its old one would replay its episodes, and its fault."""
    return _draw(2**30, int(rng.integers(2**62)))


def _draw(low: int, *entropy: int) -> int:
    """Draws a number from `low` to twice that, with room to count on from it."""
    word = np.random.SeedSequence(entropy).generate_state(1)[0]
    return low + int(word) % (low - _MAX_COUNT)
