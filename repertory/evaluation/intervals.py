"""Student's t, for means over a few seeds."""

import math
import statistics
from collections.abc import Sequence

# The 97.5th percentile for 1 to 10 degrees of freedom.
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)


def ci95(values: Sequence[float]) -> float | None:
    """Returns half the width of the mean's 95% interval, or None for a single value."""
    if len(values) < 2:
        return None
    return student_t(len(values) - 1) * statistics.stdev(values) / math.sqrt(len(values))


def is_within_noise(first: Sequence[float], second: Sequence[float]) -> bool | None:
    """Whether Welch's test at 5% cannot tell two means apart. None if either has one value."""
    if min(len(first), len(second)) < 2:
        return None
    gap = abs(statistics.fmean(first) - statistics.fmean(second))
    a, b = (statistics.variance(values) / len(values) for values in (first, second))
    if not a + b:
        return not gap
    share = a / (a + b)
    freedom = 1 / (share**2 / (len(first) - 1) + (1 - share) ** 2 / (len(second) - 1))
    return gap <= student_t(math.floor(freedom + 1e-9)) * math.sqrt(a + b)


def student_t(freedom: int) -> float:
    """Returns t's 97.5th percentile. Beyond the table, Fisher's expansion is right to 0.1%."""
    return _T[freedom - 1] if freedom <= len(_T) else 1.96 + 2.372 / freedom + 2.823 / freedom**2
