"""Sums a game's block up."""

import numpy as np

from repertory.agent.statistics import EpisodeStatistics, is_end, running_sums, set_moments
from repertory.experience.rows import FIRST, Rows, is_step
from repertory.multi_agent.plan import TeamPlan
from repertory.spaces.game import RETURNS
from repertory.v1.experience_pb2 import Report


class TeamStatistics:
    """Adds each agent's returns, and each policy's moments."""

    def __init__(self, plan: TeamPlan, streams: int) -> None:
        self._plan = plan
        self._whole = EpisodeStatistics(plan, streams)
        self._discounted = {role.name: np.zeros(streams * role.view.lanes) for role in plan.roles}

    def report(self, segments: Rows) -> Report:
        plan, report = self._plan, self._whole.report(segments)
        new, normalize = plan.layout.new_rows, plan.config.normalize
        after = segments[:, new.start + 1 : new.stop + 1].T
        ends = is_step(segments["flags"][:, new].T) & is_end(after["flags"])
        report.episodes.agent_returns.extend(after[RETURNS][ends].ravel().tolist())
        is_ours = plan.is_ours(segments)
        for role in plan.roles if normalize.observations or normalize.rewards else ():
            lanes = {name: c[:, new] for name, c in role.lanes(segments, is_ours).items()}
            step = is_step(lanes["flags"])
            values = {name: lanes[name][step] for name in role.normalized_fields}
            if normalize.rewards:
                decay = (lanes["flags"] & FIRST == 0) * np.where(step, plan.config.algo.gamma, 1)
                rewards = lanes["reward"].T.astype(np.float64)
                sums = running_sums(rewards, decay.T, self._discounted[role.name])
                self._discounted[role.name], values["return"] = sums[-1], sums.T[step]
            for name, column in values.items() if step.any() else ():
                set_moments(report.moments[role.prefix + name], column)
        return report
