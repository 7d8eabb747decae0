"""The one place that decides between one agent and a game of several."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from repertory.agent.plan import AgentPlan, Plan
from repertory.agent.trained import TrainedPolicy
from repertory.config.schema import Config
from repertory.envs.games.remote import RemoteCopy, RemoteGame
from repertory.evaluation.recording import GameRecording, Recording
from repertory.experience.rows import Rows
from repertory.extend.interface import Algorithm, Settings
from repertory.extend.transform import TransformSpec
from repertory.multi_agent.late_rewards import LateRewards
from repertory.multi_agent.plan import TeamPlan
from repertory.multi_agent.trained import TrainedTeam
from repertory.spaces.agent import Spaces
from repertory.spaces.game import TeamSpaces
from repertory.spaces.residual import with_residual
from repertory.transforms import transforms_for, with_corrections


def new_plan(
    config: Config,
    spaces: Spaces,
    algorithm: Algorithm,
    settings: Settings,
    read_plan: Callable[[str, str], Plan],
) -> Plan:
    """`read_plan` gives that of another run, whose policy may play in a game."""
    if share := config.residual:
        spaces = spaces.of_env.with_members(partial(with_residual, share=share))
    if isinstance(spaces, TeamSpaces):
        return TeamPlan(config, spaces, algorithm, settings, transforms_for, read_plan)
    plan = AgentPlan(config, spaces, algorithm, settings, transforms_for)

    def find_transforms(config: Config) -> list[TransformSpec]:
        return with_corrections(config) if plan.mode.collects else transforms_for(config)

    return replace(plan, find_transforms=find_transforms)


class Kind(NamedTuple):
    """The classes that differ between the two, besides the plan."""

    trained: type[TrainedPolicy]
    recording: type[Recording]
    remote_copy: type[RemoteCopy]
    amendment: Callable[[Any, int], Callable[[Rows], None]] | None = None
    """From a plan and a number of streams, what changes their rows before a segment is cut."""


ONE_AGENT = Kind(TrainedPolicy, Recording, RemoteCopy)
GAME = Kind(TrainedTeam, GameRecording, RemoteGame, LateRewards)


def kind_of(spaces: Spaces) -> Kind:
    return GAME if isinstance(spaces, TeamSpaces) else ONE_AGENT
