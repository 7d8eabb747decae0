"""Sums a block up: the episodes that ended in it, and moments for the normalisers."""

from collections.abc import Sequence

import numpy as np

from repertory.agent.plan import Plan
from repertory.envs.outputs.infos import Infos
from repertory.experience.rows import CUT, FINAL, FIRST, Array, Rows, is_step
from repertory.transforms.hindsight.relabelling import DESIRED, GOALS
from repertory.v1.experience_pb2 import Moments, Report, Total


class EpisodeStatistics:
    """Follows each stream's episode from block to block."""

    def __init__(self, plan: Plan, streams: int) -> None:
        self._plan = plan
        self._sums = np.zeros((3, streams))

    def report(self, segments: Rows) -> Report:
        new, config = self._plan.layout.new_rows, self._plan.config
        rows, after = segments[:, new].T, segments["flags"][:, new.start + 1 : new.stop + 1].T
        step = is_step(rows["flags"])
        reward = np.where(step, rows["reward"], 0)
        going = rows["flags"] & FIRST == 0
        discount = going * np.where(step, config.algo.gamma, 1)
        sums = running_sums(
            np.stack([reward, step, reward], axis=1, dtype=np.float64),
            np.stack([going, going, discount], axis=1),
            self._sums,
        )
        self._sums = sums[-1]
        returns, lengths, discounted = sums.swapaxes(0, 1)

        report = Report()
        ends = step & is_end(after)
        report.episodes.returns.extend(returns[ends].tolist())
        report.episodes.lengths.extend(lengths[ends].astype(np.int64).tolist())
        if step.any():
            for name, values in self._normalized(rows, step).items():
                set_moments(report.moments[name], values)
            # Most goals that the networks see are those of hindsight.
            if config.replay.hindsight and DESIRED in report.moments:
                goals = np.concatenate([rows[DESIRED][step], rows[GOALS][step][:, 0]])
                set_moments(report.moments[DESIRED], goals)
            if config.normalize.rewards:
                set_moments(report.moments["return"], discounted[step])
        return report

    def _normalized(self, rows: Rows, step: Array) -> dict[str, Array]:
        """Mirror images are normalised like the rest, so they count in the statistics."""
        names, mirror = self._plan.normalized_fields, self._plan.mirror
        if not (names and mirror):
            return {name: rows[name][step] for name in names}
        both = np.stack([rows[step]] * 2)
        mirror(both[1])
        return {name: both.ravel()[name] for name in names}


def add_totals(report: Report, infos: Infos) -> None:
    for name, (total, count) in infos.drain().items():
        report.totals[name].CopyFrom(Total(sum=total, count=int(count)))


def joined(reports: Sequence[Report]) -> Report:
    """One for all their segments together. Each must have its `steps`."""
    if len(reports) == 1:
        return reports[0]
    whole = Report(steps=sum(r.steps for r in reports), version=min(r.version for r in reports))
    whole.attributes_version = min(report.attributes_version for report in reports)
    for report in reports:
        whole.episodes.MergeFrom(report.episodes)
        for name, total in report.totals.items():
            whole.totals[name].sum += total.sum
            whole.totals[name].count += total.count
    for name in {name for report in reports for name in report.moments}:
        parts = [(r.steps, r.moments[name]) for r in reports if name in r.moments]
        weights = [steps for steps, _ in parts]
        means = np.stack([np.frombuffer(moments.mean) for _, moments in parts])
        variances = np.stack([np.frombuffer(moments.variance) for _, moments in parts])
        mean = np.average(means, 0, weights)
        variance = np.average(variances + (means - mean) ** 2, 0, weights)
        whole.moments[name].CopyFrom(Moments(mean=mean.tobytes(), variance=variance.tobytes()))
    return whole


def is_end(flags: Array) -> Array:
    return np.asarray((flags & FINAL != 0) & (flags & CUT == 0))


def running_sums(values: Array, decay: Array, before: Array) -> Array:
    """sums[t] = decay[t] * sums[t - 1] + values[t], in log2(T) passes. Overwrites its inputs."""
    values[0] += decay[0] * before
    reach = 1
    while reach < len(values):
        values[reach:] += decay[reach:] * values[:-reach]
        decay[reach:] *= decay[:-reach]
        reach *= 2
    return values


def set_moments(moments: Moments, values: Array) -> None:
    values = values.astype(np.float64)
    moments.mean, moments.variance = values.mean(axis=0).tobytes(), values.var(axis=0).tobytes()
