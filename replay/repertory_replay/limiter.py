"""Holds the rows sampled per inserted step inside a band.

A queue's band is 1 + `algo.max_lag` rounds. A buffer's is F + R + max(F, R), where F is the rows in
a fetch and R those that a round earns. One fetch and one round cannot block both sides.
"""

import math
from dataclasses import dataclass

# Keeps a rounding error from making both sides wait at the edge of the band.
_SLACK = 1e-6
_RELATIVE_SLACK = 1e-14

_CORRECTION_WORTH = 10
"""In steps of the warm-up. An operator should not have to fight random actions for long."""


@dataclass
class Limiter:
    """`balance` is the rows that inserts have earned and the learner has not trained on yet.

    It starts below zero by the cost of the warm-up.
    """

    ratio: float
    band: float
    balance: float

    def earn(self, steps: int, corrected: int = 0) -> None:
        """`corrected` are among the steps. They earn more only as long as the warm-up lasts."""
        self.balance += self.ratio * steps
        if corrected and self.balance < 0:
            self.balance = min(self.balance + self.ratio * corrected * (_CORRECTION_WORTH - 1), 0)

    def spend(self, rows: int) -> None:
        self.balance -= rows

    def covers(self, rows: int) -> bool:
        return rows <= self.balance + _SLACK

    def fetches(self, rows: int) -> int:
        """Returns how many fetches of so many rows the balance is sure to cover."""
        return math.floor((self.balance + _SLACK / 2) / rows)

    def room(self, block_rows: int) -> int:
        """Returns how many more blocks fit in the band, should every row of them be a step."""
        free = self.band * (1 + _RELATIVE_SLACK) + _SLACK - self.balance
        return math.floor(free / (self.ratio * block_rows))
