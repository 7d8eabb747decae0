"""What a learner would hold of a run's log."""

from repertory.transforms.demonstrations import Demonstrations


def rows_of(plan):
    log = Demonstrations(plan.config, plan.spaces)
    log.check(plan, False)
    return log.rows
