"""Reads the weights of the checkpoints that play in a run. From then on, they are the run's own."""

from pathlib import Path

from repertory.agent.acting import State, restore
from repertory.multi_agent.ensemble import TeamPolicy
from repertory.multi_agent.plan import TeamPlan
from repertory.runs.checkpoint import Checkpoint, checkpoint_path


def learned(state: State) -> State:
    """Of a game's published weights, those of the policies that learn."""
    return _under("own.", state)


def load_frozen(plan: TeamPlan, policy: TeamPolicy) -> None:
    for source, policy_set in zip(plan.mapping.sources, policy.others, strict=False):
        if policy_set.members:
            saved = Checkpoint.load(checkpoint_path(Path(source), None)).parts["policy"]
            is_team = isinstance(plan.guests[source], TeamPlan)
            for role, guest in policy_set.members:
                restore(guest, _under(f"{role.number}.", learned(saved)) if is_team else saved)


def _under(prefix: str, state: State) -> State:
    return {name.removeprefix(prefix): a for name, a in state.items() if name.startswith(prefix)}
