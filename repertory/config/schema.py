"""Every config key but an algorithm's own. docs/config.md explains them."""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    field_validator,
    model_validator,
)

from repertory.config.columns import ColumnsConfig
from repertory.config.literals import decoded, encoded
from repertory.config.measures import RETURN, Measure, Rank, by_measure, measure_name
from repertory.config.types import (
    AnyCase,
    Bytes,
    Count,
    Fraction,
    NonNegative,
    Number,
    Positive,
    Section,
    Size,
    Switch,
    Whole,
)

RANDOM = "random"
"""In place of a checkpoint that plays an agent."""

AUTO = "auto"
"""In place of an algorithm's name, until one is chosen."""

NO_ENV = "none"
"""The `env.id` of an offline run that has only its data."""

MAX_ITEMS = 64
LONGEST_EPISODE = 30_000
"""The steps after which an evaluation cuts an episode, where the environment has no limit."""

MEMORIES = ("lstm", "gru", "transformer")


def _as_json(value: Any) -> Any:
    value = encoded(value)
    decoded(value, read_variable=str)  # So that a tag that cannot be read is refused here.
    return value


Arguments = dict[str, Annotated[JsonValue, BeforeValidator(_as_json)]]


class Reference(Section):
    """Something to call, and its keyword arguments. A bare string stands for the id."""

    id: str
    kwargs: Arguments = {}

    @property
    def arguments(self) -> dict[str, Any]:
        """`kwargs` as they were given, where JSON has needed tags for them."""
        return {name: decoded(value) for name, value in self.kwargs.items()}

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, value: Any) -> Any:
        return {"id": value} if isinstance(value, str) else value


class EnvConfig(Reference):
    backend: Annotated[Literal["gymnasium", "envpool"], AnyCase] = "gymnasium"
    wrappers: list[Reference] = []
    max_episode_steps: Count | None = None
    episodic_life: bool = False
    max_items: Annotated[Size, Field(le=2**16)] = MAX_ITEMS
    pass_seed: bool = False  # As a stored config without it means. A new run has true.
    strict: bool = False  # Likewise.
    ignored: list[str] = []
    masked_agents: list[str] = []  # The check finds them, since a game has masks either way.
    single_instance: bool = False
    timeout: Positive = 60.0
    failure_reward: Number | None = None
    import_path: list[str] = []
    spaces: dict[str, JsonValue] | None = None
    realtime: bool = False

    @model_validator(mode="before")
    @classmethod
    def _named(cls, value: Any) -> Any:
        is_outside = isinstance(value, dict) and value.get("spaces") is not None
        return {"id": "outside", **value} if is_outside else value


class AlgoConfig(Section):
    """The keys that all algorithms have. The algorithm named checks the others."""

    model_config = ConfigDict(extra="allow")

    name: str = "ppo"
    gamma: Fraction = 0.99

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @field_validator("name")
    @classmethod
    def _any_case(cls, name: str) -> str:
        return name if ":" in name else name.strip().lower()


class Convolution(Section):
    channels: Size
    kernel: Size = 3
    stride: Size = 1


Head = Annotated[Literal["plain", "normalized", "residual"], AnyCase]


class NetworkConfig(Section):
    cnn: list[Convolution] = []
    cnn_size: Size = 256
    item_size: Size = 64
    module: Reference | None = None
    lstm: Size | None = None
    gru: Size | None = None
    transformer: Size | None = None
    hidden: list[Size] = [64, 64]
    head: Head = "plain"
    critic_hidden: list[Size] | None = None
    critic_head: Head | None = None
    critic_atoms: Annotated[Size, Field(ge=2, le=1001)] | None = None
    activation: Annotated[Literal["tanh", "relu", "elu", "silu"], AnyCase] = "tanh"
    critic_only: list[str] = []

    @property
    def memory(self) -> str | None:
        """The key that is set, of `lstm`, `gru` and `transformer`."""
        return next((key for key in MEMORIES if getattr(self, key)), None)

    @property
    def for_critics(self) -> Self:
        hidden = self.hidden if self.critic_hidden is None else self.critic_hidden
        keys = {"hidden": hidden, "head": self.critic_head or self.head, "critic_only": []}
        return self.model_copy(update=keys)


class NormalizeConfig(Section):
    observations: bool = False
    rewards: bool = False
    observation_clip: Positive | None = 10.0  # As a stored config without it means. New: none.
    reward_clip: Positive | None = None
    codes: list[str] = []
    deviations: Annotated[list[Positive], Field(min_length=2, max_length=2)] = [1.0, 1.0]

    @field_validator("deviations")
    @classmethod
    def _rising(cls, ends: list[float]) -> list[float]:
        if ends[0] > ends[1]:
            raise ValueError("must be the least and then the greatest, such as [0.1, 2]")
        return ends


class CollectConfig(Section):
    streams: Size = 32
    slots: Size = 4
    block_length: Size = 128
    device: Annotated[str, AnyCase] = "cpu"
    # These two are what a stored config without them means. A new run gets other defaults.
    balanced: bool = True
    workers: Switch = False

    @field_validator("device")
    @classmethod
    def _known_device(cls, name: str) -> str:
        if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]?))?", name):
            raise ValueError("must be cpu, cuda or cuda:N")
        return name

    @property
    def slot_streams(self) -> int:
        return self.streams // self.slots


class ReplayConfig(Section):
    rows: Count = 1_000_000
    bytes: Bytes = Bytes(2**31)
    compressed: bool = False  # A new run with images has true.
    shards: Annotated[Size, Field(le=256)] = 1
    prioritized: bool = False
    hindsight: bool = False
    priority_exponent: Fraction = 0.6
    importance_exponent: Fraction = 0.4


class SymmetryConfig(Section):
    observation: list[Whole] | None = None
    observation_signs: list[Literal[-1, 1]] | None = None
    action: list[Whole] | None = None
    action_signs: list[Literal[-1, 1]] | None = None
    function: Reference | None = None

    @property
    def is_declared(self) -> bool:
        return any(value is not None for _, value in self)


class AgentsConfig(Section):
    policies: str | dict[str, str] = "shared"
    identify: bool = False
    pad: bool = False
    teams: dict[str, list[str]] = {}
    rewards: Annotated[Literal["own", "shared"], AnyCase] = "own"
    frozen: dict[str, str] = {}
    pool: Annotated[Whole, Field(le=256)] = 0
    pool_every: Count = 20_000
    pool_share: Fraction = 0.5
    follow: str | None = None
    opponent: str = RANDOM

    @field_validator("policies", "teams", "frozen", "follow", mode="before")
    @classmethod
    def _numbers_as_names(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return {str(key): cls._numbers_as_names(item) for key, item in value.items()}
        if isinstance(value, list):
            return [cls._numbers_as_names(item) for item in value]
        return str(value) if type(value) is int else value

    @field_validator("policies", mode="before")
    @classmethod
    def _shorthand_or_map(cls, value: Any) -> Any:
        if isinstance(value, str) and value.lower() in ("independent", "shared", "central"):
            return value.lower()
        if isinstance(value, dict) and all(type(name) in (str, int) for name in value.values()):
            return value
        raise ValueError("must be independent, shared, central, or a policy's name for each agent")


class EvaluationConfig(Section):
    every: Count = 20_000
    episodes: Whole = 10
    confirm_episodes: Size = 100
    final_episodes: Annotated[Size, Field(le=10**6)] | None = None
    max_episode_steps: Count | None = None
    training_episodes: Size = 100
    patience: Size | None = None
    min_gain: NonNegative = 0.0
    roll_back: NonNegative | None = None
    measure: Measure = RETURN
    minimize: bool = False
    target: Number | None = None
    scenarios: Annotated[dict[str, dict[str, JsonValue]], Field(max_length=32)] = {}

    def merit(self, measures: Mapping[str, float]) -> float:
        """The `measure` among these, signed so that more is better."""
        if self.measure not in measures:
            return -math.inf
        return -measures[self.measure] if self.minimize else measures[self.measure]

    def rank(self, result: Mapping[str, Any]) -> Rank:
        """`result` is as `evaluate --json` prints it."""
        measures = by_measure(result)
        failed = result.get("failed_episodes") or 0
        return Rank(
            is_measured=self.measure in measures,
            completed=1 - failed / result["episodes"] if failed else 1.0,
            merit=self.merit(measures),
            mean_return=measures.get(RETURN, -math.inf),
        )


class Stage(Section):
    set: Arguments = {}
    until: dict[str, Number] = {}

    @field_validator("until")
    @classmethod
    def _known_measures(cls, until: dict[str, float]) -> dict[str, float]:
        try:
            names = [k.lower() if k.lower() == "steps" else measure_name(k) for k in until]
        except ValueError:
            raise ValueError("must name steps, return, success_rate or info/KEY") from None
        return dict(zip(names, until.values(), strict=True))


class KeptCode(Section):
    """Some of the user's files, as a run has kept them."""

    digest: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    root: str
    """The folder from which `files` were taken."""
    files: list[str]

    @field_validator("files")
    @classmethod
    def _within_root(cls, files: list[str]) -> list[str]:
        if any(name.startswith("/") or ".." in name.split("/") for name in files):
            raise ValueError("must lie within the root")
        return files


class CodeConfig(Section):
    """Repertory fills this in when a run starts."""

    networks: KeptCode | None = None
    environment: KeptCode | None = None


class Config(Section):
    """What to train, how, and for how long.

    Keys that are left out take the algorithm's defaults when the run starts.
    """

    env: EnvConfig
    algo: AlgoConfig = AlgoConfig.model_construct()
    seed: Whole = 0
    steps: Count | None = None
    episodes: Count | None = None
    seconds: Positive | None = None
    generations: Count | None = None
    target_return: Number | None = None
    warm_start: str | None = None
    demonstrations: str | None = None
    columns: ColumnsConfig = ColumnsConfig.model_construct()
    logged_spaces: dict[str, JsonValue] | None = None
    cloning_steps: Whole = 2_000
    curiosity: bool = False
    curiosity_weight: Positive = 0.05
    lockstep: bool = False
    # These four are as a stored config without them means. A new run has others.
    revision: Annotated[Whole, Field(ge=1, le=2)] = 1
    defaults: Annotated[Literal["classic", "current"], AnyCase] = "classic"
    compile: Switch = False
    precision: Annotated[Literal["auto", "float32", "bfloat16"], AnyCase] = "float32"
    network: NetworkConfig = NetworkConfig.model_construct()
    normalize: NormalizeConfig = NormalizeConfig.model_construct()
    collect: CollectConfig = CollectConfig.model_construct()
    replay: ReplayConfig = ReplayConfig.model_construct()
    symmetry: SymmetryConfig = SymmetryConfig.model_construct()
    agents: AgentsConfig = AgentsConfig.model_construct()
    evaluation: EvaluationConfig = EvaluationConfig.model_construct()
    curriculum: Annotated[list[Stage], Field(max_length=256)] = []
    log_seconds: Positive = 2.0
    log_steps: Count | None = None
    checkpoint_seconds: Positive = 30.0
    checkpoint_steps: Count | None = None
    keep_checkpoints: Whole | None = None
    keep_generations: bool = False
    video_steps: Count | None = None
    tensorboard: bool = False
    tracking: list[Annotated[Literal["mlflow", "wandb"], AnyCase]] = []
    code: CodeConfig = CodeConfig.model_construct()

    @model_validator(mode="before")
    @classmethod
    def _data_in_place_of_env(cls, value: Any) -> Any:
        has_data = isinstance(value, dict) and value.get("demonstrations")
        return {"env": NO_ENV, **value} if has_data else value

    @field_validator("tracking", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return value.split(",") if isinstance(value, str) else value
