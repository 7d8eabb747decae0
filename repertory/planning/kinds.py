"""The one place that decides between one agent and a game of several."""

from collections.abc import Callable
from typing import Any, NamedTuple

from repertory.agent.batches import agent_batch
from repertory.agent.plan import Plan
from repertory.agent.statistics import EpisodeStatistics
from repertory.agent.trained import TrainedPolicy
from repertory.envs.games.remote import RemoteCopy, RemoteGame
from repertory.evaluation.recording import GameRecording, Recording
from repertory.experience.rows import Rows
from repertory.extend.batch import Batch, TeamBatch
from repertory.multi_agent.batches import team_batch
from repertory.multi_agent.late_rewards import LateRewards
from repertory.multi_agent.plan import TeamPlan
from repertory.multi_agent.statistics import TeamStatistics
from repertory.multi_agent.trained import TrainedTeam
from repertory.spaces.agent import Spaces
from repertory.spaces.game import TeamSpaces


class Kind(NamedTuple):
    plan: type[Plan]
    statistics: Callable[[Any, int], EpisodeStatistics | TeamStatistics]
    batch: Callable[..., Batch | TeamBatch]
    trained: type[TrainedPolicy]
    recording: type[Recording]
    remote_copy: type[RemoteCopy]
    amendment: Callable[[Any, int], Callable[[Rows], None]] | None = None
    """From a plan and a number of streams, what changes their rows before a segment is cut."""


ONE_AGENT = Kind(Plan, EpisodeStatistics, agent_batch, TrainedPolicy, Recording, RemoteCopy)
GAME = Kind(
    TeamPlan, TeamStatistics, team_batch, TrainedTeam, GameRecording, RemoteGame, LateRewards
)


def kind_of(spaces: Spaces) -> Kind:
    return GAME if isinstance(spaces, TeamSpaces) else ONE_AGENT
