"""The public parts that algorithms are made of. docs/extending.md describes them."""

from repertory.config.schema import Config, Reference
from repertory.config.types import Fraction, NonNegative, Number, Positive, Size, Whole
from repertory.errors import InputError
from repertory.experience.rows import Field, Window, is_step
from repertory.extend.batch import Batch, Inputs, TeamBatch
from repertory.extend.critics import (
    CentralCritics,
    ContextEncoder,
    QCritics,
    ValueCritic,
    cautious_mean,
)
from repertory.extend.diagnostics import q_metrics, rollout_metrics, window_errors
from repertory.extend.evolution import (
    EvolutionSettings,
    EvolutionTrainer,
    EvolvedPolicy,
    Population,
)
from repertory.extend.gradient_trainer import GradientTrainer
from repertory.extend.imagination import Imagination
from repertory.extend.interface import (
    Algorithm,
    Buffer,
    Clock,
    Policy,
    Queue,
    Settings,
    Situation,
    Trainer,
    Trials,
    Update,
)
from repertory.extend.losses import huber, quantile_loss
from repertory.extend.minibatches import (
    joint_minibatches,
    rollout_minibatches,
    transition_minibatches,
)
from repertory.extend.needs import Need
from repertory.extend.policies import (
    LOG_PROB,
    BoundedPolicy,
    CorrelatedPolicy,
    DeterministicPolicy,
    StochasticPolicy,
    correlated_noise,
    needs_bounded_actions,
    needs_discrete_actions,
)
from repertory.extend.returns import (
    advantages,
    discounted_sums,
    n_step_returns,
    standardized,
    step_weights,
    weighted_mean,
)
from repertory.extend.settings import (
    ContinuousSettings,
    GradientSettings,
    NoiseSettings,
    OffPolicySettings,
    OnPolicySettings,
    has_images,
    initial_deviation,
    observation_size,
    off_policy_defaults,
    offline_defaults,
    on_policy_defaults,
    replay_buffer,
)
from repertory.extend.transform import Start, Transform
from repertory.networks.distributions import Categorical, Choices
from repertory.networks.mlp import MLP
from repertory.networks.optimizer import Adam
from repertory.networks.targets import polyak_update, target_network
from repertory.spaces.agent import Spaces

# fmt: off
__all__ = [  # noqa: RUF022
    # What an algorithm gives the services, and what it gets.
    "Algorithm", "Queue", "Buffer", "Trials", "Field", "Window", "Config", "Spaces", "InputError",
    "Situation", "Batch", "TeamBatch", "Inputs", "Clock", "Update",
    # Settings.
    "Settings", "GradientSettings", "OnPolicySettings", "OffPolicySettings", "ContinuousSettings",
    "NoiseSettings", "EvolutionSettings", "Fraction", "NonNegative", "Number", "Positive", "Size",
    "Whole", "Reference", "on_policy_defaults", "off_policy_defaults", "has_images",
    "offline_defaults", "replay_buffer", "needs_bounded_actions", "needs_discrete_actions",
    "initial_deviation", "observation_size",
    # Policies and critics.
    "Policy", "StochasticPolicy", "CorrelatedPolicy", "LOG_PROB", "BoundedPolicy",
    "DeterministicPolicy", "EvolvedPolicy", "MLP", "Categorical", "Choices", "ValueCritic",
    "QCritics", "CentralCritics", "ContextEncoder", "target_network", "polyak_update",
    "correlated_noise", "cautious_mean",
    # Updates.
    "Trainer", "GradientTrainer", "EvolutionTrainer", "Population", "Adam", "advantages",
    "discounted_sums", "n_step_returns", "standardized", "step_weights", "weighted_mean",
    "rollout_minibatches",
    "transition_minibatches", "joint_minibatches", "rollout_metrics", "q_metrics", "window_errors",
    "huber", "quantile_loss", "Imagination",
    # Transforms.
    "Transform", "Need", "Start", "is_step",
]
