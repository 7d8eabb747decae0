"""Every config key but an algorithm's own. The reference shows the docstring under each."""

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
from repertory.config.limits import LIMITS, standing
from repertory.config.literals import decoded, encoded
from repertory.config.measures import (
    INFO_SUM,
    KNOWN,
    RETURN,
    Measure,
    Rank,
    by_measure,
    independence,
    measure_name,
)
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

Group = Literal["networks", "environment"]
CODE_KEYS: dict[Group, tuple[str, ...]] = {
    "networks": ("algo.name", "network.module", "algo.critic_module", "controller"),
    "environment": ("env.id", "env.wrappers", "symmetry.function", "transforms"),
}
"""The keys that may name the user's code. Weights mean nothing without the first group's."""

LOG_KEY = "demonstrations"
"""The key that names logged episodes. A run keeps a copy, and needs no environment beside them."""
FILE_KEYS = ("warm_start", LOG_KEY)
"""The keys that name a file which the run reads."""

MINARI = "minari:"
"""Starts the name of one of its data sets."""


def _as_json(value: Any) -> Any:
    value = encoded(value)
    decoded(value, read_variable=str)  # So that a tag that cannot be read is refused here.
    return value


Arguments = dict[str, Annotated[JsonValue, BeforeValidator(_as_json)]]


class Reference(Section):
    """Something to call, and its keyword arguments. A bare string stands for the id."""

    id: str
    """`path/to/file.py:Name` or `package.module:Name`. For `env`, also a Gymnasium or PettingZoo
    id."""
    kwargs: Arguments = {}
    """Keyword arguments for it. `{$env: NAME}` stands for that environment variable's text."""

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
    """With `envpool`, `env.id` names one of EnvPool's C++ environments."""
    wrappers: list[Reference] = []
    """Wrappers for each copy, innermost first, each an id or `{id, kwargs}`."""
    max_episode_steps: Count | None = None
    """Truncates episodes, in place of the registered time limit."""
    episodic_life: bool = False
    """The learner treats a step on which `info["lives"]` falls as terminal. The episode goes on,
    and is reported whole. For a single agent."""
    max_items: Annotated[Size, Field(le=2**16)] = MAX_ITEMS
    """The most items in a Sequence space."""
    pass_seed: bool = True
    """Gives each copy a `seed` argument, if its class or function takes one."""
    strict: bool = True
    """Refuses outputs of the environment that would be stored or scored falsely."""
    ignored: list[str] = []
    """Text fields that may change although the policy does not observe them, such as
    `observation/mission`."""
    masked_agents: list[str] = []
    """In a game, the agents that get action masks from `info`. The check finds them."""
    seed_every_reset: bool = False
    """Gives every `reset` a new seed, for a simulator that would otherwise repeat one episode.
    Unless it is set, the check finds out by playing an episode twice, but never with
    `env.single_instance`."""
    single_instance: bool = False
    """Only one copy of the environment can exist, so there are no evaluation episodes."""
    timeout: Positive = 60.0
    """Seconds after which making, resetting or stepping a copy counts as hung. Unless it is set,
    it is at least ten times the longest such call in the check."""
    failure_reward: Number | None = None
    """A training step on which the environment fails ends its episode with this reward."""
    import_path: list[str] = []
    """Folders to import from. The folder in which a named module was found is added."""
    spaces: dict[str, JsonValue] | None = None
    """The `observation` and `action` spaces of a simulator that connects from outside, and
    `action_mask: true` if it has masks. A game has those under `agents`, and may set
    `takes_turns`."""
    realtime: bool = False
    """Always answers an outside simulator at once, and drops the steps that the learner cannot keep
    up with. Otherwise the simulator waits while the learner is behind."""

    @model_validator(mode="before")
    @classmethod
    def _named(cls, value: Any) -> Any:
        is_outside = isinstance(value, dict) and value.get("spaces") is not None
        return {"id": "outside", **value} if is_outside else value


class ControllerConfig(Reference):
    residual: Annotated[Positive, Field(le=1)] | None = None
    """The policy adds to the controller's action, and starts by adding nothing. This is the most
    that it adds or takes away, as a share of the action's range."""


class AlgoConfig(Section):
    """The keys that all algorithms have. The algorithm named checks the others."""

    model_config = ConfigDict(extra="allow")

    name: str = "ppo"
    """A built-in algorithm, `auto` to have one chosen, or `file.py:NAME` for your own."""
    gamma: Fraction = 0.99
    """The discount factor."""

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
    """Output channels."""
    kernel: Size = 3
    """The side of the square kernel."""
    stride: Size = 1
    """The stride in both directions."""


Head = Annotated[Literal["plain", "normalized", "residual"], AnyCase]


class NetworkConfig(Section):
    cnn: list[Convolution] = []
    """Convolutions for each image, without padding. `[]` flattens images. The default is the Nature
    CNN from 60 pixels a side, with more layers above 227, and two small layers below 60."""
    cnn_size: Size = 256
    """The size of the linear layer after each image's convolutions."""
    item_size: Size = 64
    """The size of the two layers that encode each item of a Sequence."""
    module: Reference | None = None
    """Your own torch module, in place of the CNNs: an id, or `{id, kwargs}`."""
    lstm: Size | None = None
    """Makes the network recurrent, with an LSTM of this size."""
    gru: Size | None = None
    """Makes the network recurrent, with a GRU of this size."""
    transformer: Size | None = None
    """Makes the network recurrent, with a transformer block of this size that attends to the latest
    16 steps with four heads. Its state is 15 times this size."""
    hidden: list[Size] = [64, 64]
    """The sizes of the hidden layers, of the policy and of each critic."""
    head: Head = "plain"
    """`normalized` puts a layer normalisation before each activation. With `residual`, the first of
    `hidden` is the width, and each other is the inner size of a residual block (SimBa)."""
    critic_hidden: list[Size] | None = None
    """`hidden` for the critics, where it should differ from the policy's."""
    critic_head: Head | None = None
    """`head` for the critics, where it should differ from the policy's."""
    critic_atoms: Annotated[Size, Field(ge=2, le=1001)] | None = None
    """Makes the critics of SAC, TD3 and DDPG distributional, with this many atoms."""
    dynamics: list[Size] | None = None
    """The hidden layers of a model that predicts how an action changes the features. The critics
    of SAC, TD3 and DDPG get its prediction as an input."""
    dynamics_weight: Positive | None = None
    """Scales that prediction down, so that it is at most as large as this many features."""
    activation: Annotated[Literal["tanh", "relu", "elu", "silu"], AnyCase] = "tanh"
    """The activation function of the hidden layers."""
    critic_only: list[str] = []
    """Keys of a Dict observation that only the critics get."""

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
    """Standardises observations by their running mean and standard deviation, except pixels,
    booleans and categories. A result z beyond ±10 becomes ±10 (1 + ln(|z| / 10))."""
    rewards: bool = False
    """Divides training rewards by the running standard deviation of the discounted return, or by a
    tenth of its mean's size if that is more. Reported returns stay raw."""
    observation_clip: Positive | None = None
    """Clips normalised observations to ± this, in place of the logarithm."""
    reward_clip: Positive | None = None
    """Clips training rewards to ± this, after any normalisation."""
    codes: list[str] = []
    """The uint8 fields of the observation that are numbers, and not pixels. The check finds
    them."""
    deviations: Annotated[list[Positive], Field(min_length=2, max_length=2)] = [1.0, 1.0]
    """The least and the greatest standard deviation of a normalised feature. One whose own lies
    between them is only centred."""

    @field_validator("deviations")
    @classmethod
    def _rising(cls, ends: list[float]) -> list[float]:
        if ends[0] > ends[1]:
            raise ValueError("must be the least and then the greatest, such as [0.1, 2]")
        return ends


class CollectConfig(Section):
    streams: Size = 32
    """Copies of the environment, over all actors. Unless it is set, `repertory train` chooses more
    for a slow environment, and fewer if they would not fit the machine."""
    slots: Size = 4
    """Equal groups of copies, and so the most actors that can collect at once. By default it
    follows the cores, or is one for each worker. It does not change the size of a batch."""
    block_length: Size = 128
    """The rollout length: the rows that each copy adds to a block. With more copies than the
    default, it shrinks so that they share the same number of steps."""
    rollouts: Size | None = None
    """The rollouts in an on-policy batch. By default one for each copy, or fewer where there are
    so many copies that rollouts can get no shorter."""
    device: Annotated[str, AnyCase] = "cpu"
    """Where actors run the policy: `cpu`, `cuda` or `cuda:N`. Evolution and lockstep need `cpu`."""
    balanced: bool = False
    """Gives every copy the same share of each batch, as lockstep and A2C do by default. Otherwise
    batches fill in the order in which rollouts arrive."""
    stagger: bool = False
    """Gives up each copy's second episode at a step of its own, so that every batch has all phases
    of an episode. Its steps are trained on, but its return and length are not reported."""
    workers: Switch = "auto"
    """Whether each copy has a process of its own. With `auto`, copies of a slow environment do."""

    @field_validator("device")
    @classmethod
    def _known_device(cls, name: str) -> str:
        if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]?))?", name):
            raise ValueError("must be cpu, cuda or cuda:N")
        return name

    @property
    def slot_streams(self) -> int:
        return self.streams // self.slots

    @property
    def batch_rollouts(self) -> int:
        return self.rollouts or self.streams


class ReplayConfig(Section):
    rows: Count = 1_000_000
    """The capacity of the replay buffer. A step takes a row, and so does a final observation."""
    bytes: Bytes = Bytes(2**31)
    """The most memory that Redis allocates for the run, network buffers included. If you set only
    `replay.rows`, it grows to hold them."""
    compressed: bool = False
    """Compresses each row, in Redis and on the wire. It is on by default where a row has 1,024 or
    more pixel values."""
    shards: Annotated[Size, Field(le=256)] = 1
    """Replay services that share the run."""
    prioritized: bool = False
    """Prioritised replay by TD error (Schaul et al. 2016), for off-policy algorithms. Priorities
    start afresh on a resume."""
    hindsight: bool = False
    """Hindsight experience replay (Andrychowicz et al. 2017), for off-policy algorithms."""
    priority_exponent: Fraction = 0.6
    """The exponent alpha, in priority = error ^ alpha."""
    importance_exponent: Fraction = 0.4
    """The exponent beta of the importance weights, which rises from this to 1 over the budget. The
    weights are divided by their mean."""


class SymmetryConfig(Section):
    observation: list[Whole] | None = None
    """A permutation of a Box's last axis: `mirrored[i] = observation_signs[i] *
    original[observation[i]]`."""
    observation_signs: list[Literal[-1, 1]] | None = None
    """The sign of each mirrored element of the observation."""
    action: list[Whole] | None = None
    """The same permutation for a Box of actions, or the mirror image of each discrete action."""
    action_signs: list[Literal[-1, 1]] | None = None
    """For a Box of actions. -1 reflects the element about the middle of its range."""
    function: Reference | None = None
    """In place of the other keys, a function `(observations, actions) -> (observations, actions)`
    of NumPy batches. It must mirror any action mask itself."""

    @property
    def is_declared(self) -> bool:
        return any(value is not None for _, value in self)


class AgentsConfig(Section):
    policies: str | dict[str, str] = "shared"
    """`shared` gives one policy to agents with equal spaces, `independent` one to each agent, and
    `central` one that chooses the joint action. `{AGENT: POLICY}` is your own map."""
    identify: bool = False
    """Adds a one-hot agent id to a shared policy's input."""
    pad: bool = False
    """Lets agents with different spaces share a policy, by padding observations and masking
    actions."""
    teams: dict[str, list[str]] = {}
    """`{TEAM: [AGENT, ...]}`, with every agent once. Each team's return is reported."""
    rewards: Annotated[Literal["own", "shared"], AnyCase] = "own"
    """With `shared`, each agent learns from the sum of its team's rewards, or of all agents'."""
    frozen: dict[str, str] = {}
    """`{POLICY: SOURCE}` for policies that do not learn. A source is a run, a checkpoint or
    `random`."""
    pool: Annotated[Whole, Field(le=256)] = 0
    """How many past versions of the policy are kept for self-play."""
    pool_every: Count = 20_000
    """Steps between snapshots for the pool. Each replaces the oldest."""
    pool_share: Fraction = 0.5
    """The share of episodes in which the current policy plays against a past version."""
    follow: str | None = None
    """The policy whose evaluation return is the run's score. With null, it is the mean over
    agents."""
    opponent: str = RANDOM
    """The source that plays against that policy in evaluations, on every side that is not
    frozen."""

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
    """Steps between evaluations. One is skipped while the one before is still running."""
    max_share: Positive | None = None
    """Puts evaluations off, so that they play at most this many steps for each step of training.
    By default 0.25 if a step takes over 2 ms of a core, unless `every` or `constraints` is set."""
    episodes: Whole = 10
    """Episodes in an evaluation, without exploration and always from the same seeds. With 0, the
    score is the mean of recent training episodes."""
    confirm_episodes: Size = 100
    """Episodes that confirm an evaluation which reaches a target, or which is the best so far and
    has the target within its interval."""
    final_episodes: Annotated[Size, Field(le=10**6)] | None = None
    """Fresh episodes for the score that the run reports. By default 100, or fewer if those would
    take over 10 seconds and 5% of the run's time."""
    max_episode_steps: Count | None = None
    """Cuts off an evaluation episode. By default 30,000, unless the environment has a time
    limit."""
    training_episodes: Size = 100
    """How many recent training episodes are averaged, for the display and a score without
    evaluations."""
    patience: Size | None = None
    """Stops the run after this many evaluations in a row without an improvement."""
    min_gain: NonNegative = 0.0
    """How far a score must be above the last improvement's to count as one."""
    roll_back: NonNegative | None = None
    """When a score is more than this below the best, networks, optimisers and normalisers go back
    to `best`. Counters, schedules and the replay buffer do not."""
    measure: Measure = RETURN
    """What chooses `best` and ranks runs: `return`, `success_rate`, `info/KEY` for `info[KEY]` at
    an episode's last step, or `info_sum/KEY`, `info_mean/KEY` or `info_max/KEY` over its steps."""
    minimize: bool = False
    """Less of the measure is better."""
    target: Number | None = None
    """Stops the run once a confirmed evaluation reaches this value of the measure."""
    scenarios: Annotated[dict[str, dict[str, JsonValue]], Field(max_length=32)] = {}
    """Variants of the environment that are scored and never trained on: `{NAME: {env.KEY:
    VALUE}}`."""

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
            independence=independence(result),
            limits=standing(result.get(LIMITS) or {}),
            merit=self.merit(measures),
            mean_return=measures.get(RETURN, -math.inf),
        )


class Stage(Section):
    set: Arguments = {}
    """Attributes for each training copy, from its next reset. A method is called with its value."""
    until: dict[str, Number] = {}
    """Ends the stage after so many `steps`, or once a measure such as `return`, `success_rate` or
    `info_sum/KEY` has risen to a value."""

    @field_validator("until")
    @classmethod
    def _known_measures(cls, until: dict[str, float]) -> dict[str, float]:
        try:
            names = [k.lower() if k.lower() == "steps" else measure_name(k) for k in until]
        except ValueError:
            raise ValueError(f"must name steps, {KNOWN}") from None
        return dict(zip(names, until.values(), strict=True))


class KeptCode(Section):
    """Some of the user's files, as a run has kept them."""

    digest: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    """A hash of the files' names and contents."""
    root: str
    """The folder from which `files` were taken."""
    files: list[str]
    """Their paths within `root`."""

    @field_validator("files")
    @classmethod
    def _within_root(cls, files: list[str]) -> list[str]:
        if any(name.startswith("/") or ".." in name.split("/") for name in files):
            raise ValueError("must lie within the root")
        return files


class CodeConfig(Section):
    """Repertory fills this in when a run starts."""

    networks: KeptCode | None = None
    """The code of the algorithm, networks and transforms. The run always uses its own copy."""
    environment: KeptCode | None = None
    """The code of the environment. The run uses its own copy only if your files are gone."""


class Config(Section):
    """What to train, how, and for how long.

    Keys that are left out take the defaults below, unless the algorithm or the task has others.
    `repertory check --explain` shows which.
    """

    env: EnvConfig
    """The environment. `env: ID` is short for `env.id`."""
    algo: AlgoConfig = AlgoConfig.model_construct()
    """The algorithm and its settings. `algo: NAME` is short for `algo.name`."""
    seed: Whole = 0
    """Seeds the networks and the environments."""
    steps: Count | None = None
    """The budget of environment steps over all actors, or offline of gradient steps. Unless another
    budget is set, it is 1,000,000 or the algorithm's own."""
    episodes: Count | None = None
    """A budget of training episodes."""
    seconds: Positive | None = None
    """A budget of wall time, over all resumes."""
    generations: Count | None = None
    """A budget of generations, for evolution."""
    target_return: Number | None = None
    """Stops the run once a confirmed evaluation's mean return reaches this. Resuming such a run
    removes the target."""
    warm_start: str | None = None
    """A run, checkpoint or exported `.json` whose policy, normalisers and, if they fit, critics are
    loaded. Keys under `network` that you leave out come from it, except `network.module`."""
    controller: ControllerConfig | None = None
    """A function or class from an observation to an action, such as a PID. The policy is compared
    with it, and an off-policy run warms up with it. `controller: ID` is short for its id."""
    demonstrations: str | None = None
    """Logged episodes to learn from: a file, a URL or `minari:ID`."""
    columns: ColumnsConfig = ColumnsConfig.model_construct()
    """Where the log in `demonstrations` keeps what, if not under the usual names."""
    logged_spaces: dict[str, JsonValue] | None = None
    """The spaces of `demonstrations`, in the form of `env.spaces`, if there is no environment."""
    cloning_steps: Whole = 2_000
    """Gradient steps of behaviour cloning with which a run starts from demonstrations, if it is
    on-policy or has `env.spaces`. With that key, they also clone a controller's warm-up."""
    constraints: Annotated[dict[str, Number], Field(max_length=32)] = {}
    """Limits, as `{KEY: MOST}`: the mean over episodes of the sum of `info[KEY]` is at most that.
    Training learns a penalty for each, and `best` is the best checkpoint that keeps them."""
    curiosity: bool = False
    """Adds a bonus for novel observations to the reward (random network distillation, NovelD)."""
    curiosity_weight: Positive = 0.05
    """The root mean square of the `curiosity` bonus. It falls to 0 over the budget."""
    transforms: list[Reference] = []
    """Your own transforms of experience, in order, each an id or `{id, kwargs}`."""
    lockstep: bool = False
    """Actors and learner take turns, so that the same config gives the same weights, bit for
    bit."""
    revision: Annotated[Whole, Field(ge=1, le=2)] = 2
    """The arithmetic between experience and the loss. Revision 1, which runs of the first releases
    keep, clips scaled rewards at ±10 and centres observations in float32."""
    defaults: Annotated[Literal["classic", "current"], AnyCase] = "current"
    """`classic` leaves out the tuned defaults of PPO, MAPPO, A2C and SAC, spare updates and
    bfloat16."""
    compile: Switch = "auto"
    """Whether updates on a CPU are compiled, and actors run a trace of the policy. `auto` leaves
    out lockstep and your own code."""
    precision: Annotated[Literal["auto", "float32", "bfloat16"], AnyCase] = "auto"
    """`bfloat16` computes an update's convolutions in that type, and on a CPU its layers of 256 or
    more units, as `auto` does where the hardware has it. Weights, optimisers and acting stay
    float32."""
    network: NetworkConfig = NetworkConfig.model_construct()
    """The networks of the policy and the critics."""
    normalize: NormalizeConfig = NormalizeConfig.model_construct()
    """The scaling of observations and rewards."""
    collect: CollectConfig = CollectConfig.model_construct()
    """How actors collect experience."""
    replay: ReplayConfig = ReplayConfig.model_construct()
    """The replay buffer."""
    symmetry: SymmetryConfig = SymmetryConfig.model_construct()
    """A mirror symmetry of the task, by which half of each off-policy batch is mirrored."""
    agents: AgentsConfig = AgentsConfig.model_construct()
    """How a game's agents map to policies, and whom they play against."""
    evaluation: EvaluationConfig = EvaluationConfig.model_construct()
    """How the policy is scored during and after training."""
    curriculum: Annotated[list[Stage], Field(max_length=256)] = []
    """Stages that change attributes of the environment as the policy improves."""
    log_seconds: Positive = 2.0
    """Seconds between lines of `metrics.jsonl`."""
    log_steps: Count | None = None
    """Also writes a line after every so many steps."""
    checkpoint_seconds: Positive = 30.0
    """Seconds between saves of `latest`. A crash loses at most this much training."""
    checkpoint_steps: Count | None = None
    """Steps between numbered checkpoints. Without it, every save makes one."""
    keep_checkpoints: Whole | None = None
    """How many of the newest numbered checkpoints are kept. By default, all that `checkpoint_steps`
    asked for, and 3 others."""
    keep_generations: bool = False
    """Keeps the weights of every candidate of evolution, and not only its score."""
    video_steps: Count | None = None
    """Steps between videos of one episode, always from the same seed."""
    tensorboard: bool = False
    """Also writes the metrics to the run's `tensorboard/`. It needs the extra of that name."""
    tracking: list[Annotated[Literal["mlflow", "wandb"], AnyCase]] = []
    """Experiment trackers that get the config and the metrics. Each needs the extra of its name."""
    code: CodeConfig = CodeConfig.model_construct()
    """The copies of your files that the run keeps. Repertory fills this in."""

    @property
    def residual(self) -> float | None:
        """`controller.residual`, if there is a controller."""
        return self.controller.residual if self.controller else None

    @property
    def starts_gently(self) -> bool:
        """Whether it drives one agent outside, and has something better than chance to start on."""
        is_outside = self.env.spaces is not None and "agents" not in self.env.spaces
        return is_outside and bool(self.controller or self.demonstrations or self.warm_start)

    @property
    def clones_controller(self) -> bool:
        """Whether it starts gently, and has only its controller to start the policy from."""
        return self.starts_gently and not (self.residual or self.demonstrations or self.warm_start)

    @property
    def named_measures(self) -> dict[str, str]:
        """The measures that the run acts on, each with the config key that names it."""
        stages = (name for stage in self.curriculum for name in stage.until if name != "steps")
        named = dict.fromkeys(stages, "curriculum")
        named[self.evaluation.measure] = "evaluation.measure"
        return named | {INFO_SUM + key: "constraints" for key in self.constraints}

    @model_validator(mode="before")
    @classmethod
    def _data_in_place_of_env(cls, value: Any) -> Any:
        has_data = isinstance(value, dict) and value.get(LOG_KEY)
        return {"env": NO_ENV, **value} if has_data else value

    @field_validator("tracking", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return value.split(",") if isinstance(value, str) else value
