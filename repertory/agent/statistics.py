"""Sums a block up: the episodes that ended in it, and moments for the normaliser."""

from collections.abc import Sequence

import numpy as np

from repertory.agent.plan import Plan
from repertory.agent.transforming import Transforms
from repertory.envs.outputs.infos import Infos
from repertory.experience.moments import (
    merged,
    moments_of,
    read_moments,
    running_sums,
    write_moments,
)
from repertory.experience.reports import corrected_in
from repertory.experience.rows import CORRECTED, CUT, FINAL, FIRST, Array, Rows, is_step
from repertory.v1.experience_pb2 import Report, Total


class EpisodeStatistics:
    """Follows each stream's episode from block to block."""

    def __init__(self, plan: Plan, streams: int, transforms: Transforms) -> None:
        self._plan = plan
        self._transforms = transforms
        self._sums = np.zeros((3, streams))
        """The return, the length and the corrected steps of the episodes so far."""

    def report(self, segments: Rows) -> Report:
        new = self._plan.layout.new_rows
        rows = segments[:, new].T
        following = segments[:, new.start + 1 : new.stop + 1].T
        steps = is_step(rows["flags"])
        goes_on = rows["flags"] & FIRST == 0
        is_corrected = rows["flags"] & CORRECTED != 0
        columns = [np.where(steps, rows["reward"], 0), steps, is_corrected]
        sums = running_sums(
            np.stack(columns, axis=1, dtype=np.float64),
            np.stack([goes_on] * len(columns), axis=1, dtype=np.float64),
            self._sums,
        )
        self._sums = sums[-1]
        returns, lengths, corrected = sums.swapaxes(0, 1)

        report = Report(steps=int(steps.sum()), corrected_steps=int(is_corrected.sum()))
        ends = steps & (following["flags"] & FINAL != 0) & (following["flags"] & CUT == 0)
        report.episodes.returns.extend(returns[ends].tolist())
        report.episodes.lengths.extend(lengths[ends].astype(np.int64).tolist())
        if corrected[ends].any():
            report.episodes.corrected_steps.extend(corrected[ends].astype(np.int64).tolist())
        report.episodes.agent_returns.extend(self._plan.agent_returns(following[ends]))
        for name, samples in self._transforms.samples(segments, new).items():
            if len(samples):
                write_moments(moments_of(samples), report.moments[name])
        return report


def add_totals(report: Report, infos: Infos) -> None:
    for name, (total, count) in (infos.drain() | infos.drain_episodes()).items():
        report.totals[name].CopyFrom(Total(sum=total, count=int(count)))


def joined(reports: Sequence[Report]) -> Report:
    """One report for all their segments together."""
    if len(reports) == 1:
        return reports[0]
    whole = Report(
        steps=sum(report.steps for report in reports),
        corrected_steps=sum(report.corrected_steps for report in reports),
        version=min(report.version for report in reports),
        attributes_version=min(report.attributes_version for report in reports),
    )
    moments: dict[str, Array] = {}
    for report in reports:
        whole.episodes.MergeFrom(report.episodes)
        whole.sessions.update(report.sessions)
        for name, total in report.totals.items():
            whole.totals[name].sum += total.sum
            whole.totals[name].count += total.count
        for name, message in report.moments.items():
            moments[name] = merged(moments.get(name), read_moments(message, report.steps))
    if whole.episodes.corrected_steps:
        each = (corrected_in(report.episodes) for report in reports)
        whole.episodes.corrected_steps[:] = [count for counts in each for count in counts]
    for name, together in moments.items():
        write_moments(together, whole.moments[name])
    return whole
