"""The built-in transforms, and the list of those that a config asks for."""

from repertory.config.schema import Config, Reference
from repertory.errors import InputError
from repertory.extend.needs import Need
from repertory.extend.transform import Transform, TransformSpec
from repertory.spaces.agent import Spaces
from repertory.system.user_code import check_arguments, find_callable
from repertory.transforms.constraints import Constraints
from repertory.transforms.corrections import Corrections
from repertory.transforms.curiosity import Curiosity
from repertory.transforms.demonstrations import Demonstrations
from repertory.transforms.handover import Handover
from repertory.transforms.hindsight import Hindsight
from repertory.transforms.reward_scaling import RewardScaling
from repertory.transforms.symmetry import Symmetry


def transforms_for(config: Config) -> list[TransformSpec]:
    """In the order in which they are applied.

    Users' own come before rewards are scaled, so that they work in the environment's units.
    """
    specs = []
    if config.demonstrations:
        specs.append(TransformSpec("demonstrations", "demonstrations", Demonstrations))
    if config.clones_controller:
        specs.append(TransformSpec("controller", "handover", Handover))
    if config.replay.hindsight:
        specs.append(TransformSpec("replay.hindsight", "hindsight", Hindsight))
    if config.symmetry.is_declared:
        specs.append(TransformSpec("symmetry", "symmetry", Symmetry))
    specs += [_users_own(number, each) for number, each in enumerate(config.transforms)]
    if config.constraints:
        specs.append(TransformSpec("constraints", "constraints", Constraints))
    if config.normalize.rewards or config.normalize.reward_clip:
        key = "normalize.rewards" if config.normalize.rewards else "normalize.reward_clip"
        specs.append(TransformSpec(key, "reward_scaling", RewardScaling))
    if config.curiosity:
        specs.append(TransformSpec("curiosity", "curiosity", Curiosity))
    return specs


def with_corrections(config: Config) -> list[TransformSpec]:
    """For one agent whose steps are collected. The others also apply to the steps that it draws."""
    return [TransformSpec("env", "corrections", Corrections), *transforms_for(config)]


def logged_spaces(config: Config) -> Spaces:
    """The spaces of a run that has a log in place of an environment."""
    if not config.demonstrations:
        raise InputError(f"env.id is {config.env.id}, so the run {Need.LOG.value}.")
    return Demonstrations.logged_spaces(config)


def _users_own(number: int, reference: Reference) -> TransformSpec:
    kind = find_callable(reference.id)
    if not (isinstance(kind, type) and issubclass(kind, Transform)):
        raise InputError(
            f"transforms: {reference.id} must be a subclass of repertory.extend.Transform."
        )
    check_arguments(kind, reference.kwargs, f"transforms.{number}.kwargs", given=2)
    if not (
        isinstance(kind.requires, list | tuple) and all(x in list(Need) for x in kind.requires)
    ):
        raise InputError(f"{reference.id} must list what it `requires`, like [Need.BUFFER].")
    name = f"transform{number}-{kind.__name__}"
    return TransformSpec("transforms", name, kind, reference.id, reference.arguments)
