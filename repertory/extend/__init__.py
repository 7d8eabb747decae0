"""The public parts that algorithms are made of. docs/extending.md describes them."""

from repertory.config.schema import Config, Reference
from repertory.config.types import Fraction, NonNegative, Number, Positive, Size, Whole
from repertory.errors import InputError
from repertory.experience.rows import Field, Window
from repertory.extend.batch import Batch, Inputs, TeamBatch
from repertory.extend.critics import CentralCritics, ContextEncoder, QCritics, ValueCritic
from repertory.extend.diagnostics import q_metrics, rollout_metrics, window_errors
from repertory.extend.evolution import (
    EvolutionSettings,
    EvolutionTrainer,
    EvolvedPolicy,
    Population,
)
from repertory.extend.gradient_trainer import GradientTrainer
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
from repertory.extend.joint import JointTransitions, joint_minibatches
from repertory.extend.minibatches import Transitions, rollout_minibatches, transition_minibatches
from repertory.extend.policies import (
    LOG_PROB,
    BoundedPolicy,
    DeterministicPolicy,
    StochasticPolicy,
    needs_bounded_actions,
    needs_discrete_actions,
)
from repertory.extend.returns import (
    advantages,
    discounted_sums,
    n_step_returns,
    standardized,
    step_weights,
)
from repertory.extend.settings import (
    ContinuousSettings,
    GradientSettings,
    NoiseSettings,
    OffPolicySettings,
    OnPolicySettings,
    has_images,
    off_policy_defaults,
    on_policy_defaults,
    replay_buffer,
)
from repertory.networks.choices import Choices
from repertory.networks.distributions import Categorical, Gaussian
from repertory.networks.mlp import MLP
from repertory.networks.optimizer import Adam
from repertory.networks.targets import polyak_update, target_network
from repertory.spaces.agent import Spaces

__all__ = [
    "LOG_PROB",
    "MLP",
    "Adam",
    "Algorithm",
    "Batch",
    "BoundedPolicy",
    "Buffer",
    "Categorical",
    "CentralCritics",
    "Choices",
    "Clock",
    "Config",
    "ContextEncoder",
    "ContinuousSettings",
    "DeterministicPolicy",
    "EvolutionSettings",
    "EvolutionTrainer",
    "EvolvedPolicy",
    "Field",
    "Fraction",
    "Gaussian",
    "GradientSettings",
    "GradientTrainer",
    "InputError",
    "Inputs",
    "JointTransitions",
    "NoiseSettings",
    "NonNegative",
    "Number",
    "OffPolicySettings",
    "OnPolicySettings",
    "Policy",
    "Population",
    "Positive",
    "QCritics",
    "Queue",
    "Reference",
    "Settings",
    "Situation",
    "Size",
    "Spaces",
    "StochasticPolicy",
    "TeamBatch",
    "Trainer",
    "Transitions",
    "Trials",
    "Update",
    "ValueCritic",
    "Whole",
    "Window",
    "advantages",
    "discounted_sums",
    "has_images",
    "joint_minibatches",
    "n_step_returns",
    "needs_bounded_actions",
    "needs_discrete_actions",
    "off_policy_defaults",
    "on_policy_defaults",
    "polyak_update",
    "q_metrics",
    "replay_buffer",
    "rollout_metrics",
    "rollout_minibatches",
    "standardized",
    "step_weights",
    "target_network",
    "transition_minibatches",
    "window_errors",
]
