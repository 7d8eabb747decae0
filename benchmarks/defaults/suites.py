"""A suite's score: the mean over its tasks and their seeds, with an interval."""

import math
import statistics

from benchmarks.defaults.jobs import Row, scores
from benchmarks.rows import Result
from repertory.evaluation.intervals import student_t


def stratified_mean(strata):
    """The mean of the strata's means, and half the width of its 95% interval.

    The tasks are fixed and only their seeds are drawn, so the gaps between tasks do not widen it.
    Its degrees of freedom are Welch and Satterthwaite's, rounded down.
    """
    mean = statistics.fmean(map(statistics.fmean, strata))
    variances = [statistics.variance(each) / len(each) for each in strata]
    if not (total := sum(variances)):
        return mean, 0.0
    shares = zip(variances, strata, strict=True)
    freedom = 1 / sum((variance / total) ** 2 / (len(each) - 1) for variance, each in shares)
    return mean, student_t(math.floor(freedom + 1e-9)) * math.sqrt(total) / len(strata)


def suite(name, title, jobs, least, units=None):
    """With `units`, one for each job, scores count as shares of those."""

    def judge(found):
        strata = [
            [score / unit for score in scores(found[job])]
            for job, unit in zip(jobs, units or [1] * len(jobs), strict=True)
        ]
        mean, half_width = stratified_mean(strata)
        form = ".2f" if units else ",.0f"
        return Result(f"{mean:{form}} ± {half_width:{form}}", mean >= least)

    return Row(name, title, f"{least:g}", jobs, judge)
