"""Draws indices in proportion to their weights."""

import numpy as np

from repertory.experience.rows import Array


class SumTree:
    """Node n is the sum of nodes 2n and 2n + 1.

    Sums are always computed afresh from the children, never adjusted by a difference, so rounding
    errors cannot build up.
    """

    def __init__(self, size: int) -> None:
        self._depth = max(size - 1, 1).bit_length()
        self._first_leaf = 1 << self._depth
        self._nodes = np.zeros(2 * self._first_leaf)

    @staticmethod
    def bytes_for(size: int) -> int:
        return 16 << max(size - 1, 1).bit_length()

    @property
    def total(self) -> float:
        return float(self._nodes[1])

    def __getitem__(self, indices: Array) -> Array:
        weights: Array = self._nodes[indices + self._first_leaf]
        return weights

    def __setitem__(self, indices: Array, weights: Array | float) -> None:
        nodes, changed = self._nodes, indices + self._first_leaf
        nodes[changed] = weights
        for depth in reversed(range(self._depth)):
            if len(changed) < 1 << depth:
                changed >>= 1
                nodes[changed] = nodes[2 * changed] + nodes[2 * changed + 1]
            else:
                children = nodes[2 << depth : 4 << depth]
                nodes[1 << depth : 2 << depth] = children[::2] + children[1::2]

    def find(self, shares: Array) -> Array:
        """Returns the indices at which the running sum passes these shares of the total."""
        nodes, rest = self._nodes, shares * self.total
        at = np.ones(len(shares), np.int64)
        for _ in range(self._depth):
            at <<= 1
            left = nodes[at]
            # Rounding can leave `rest` just past the last weight, which must not lead to a zero.
            go_right = (rest >= left) & (nodes[at + 1] > 0)
            rest -= np.where(go_right, left, 0)
            at += go_right
        return at - self._first_leaf
