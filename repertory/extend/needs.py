"""What a transform, a mode or a key can require of a run."""

from enum import Enum

from repertory.config.schema import LOG_KEY


class Need(Enum):
    """Something that a run's algorithm, environment or network provides, or lacks.

    Each value is the refusal that follows the name of whatever required it.
    """

    # Of the algorithm and its mode.
    BATCHES = "needs an algorithm that learns from steps, which {algo} does not. Remove it"
    BUFFER = "needs a replay buffer, which {algo} lacks. Remove it, or use sac, td3 or dqn"
    COLLECTING = "needs actors that collect, and {algo} stores no experience. Remove it"
    TRAINING_EPISODES = "needs training episodes, and {algo} is offline. Remove it"
    GENERATIONS = "is for evolution, which {algo} is not. Remove it"
    CRITIC = "needs an algorithm with a critic, which {algo} lacks. Remove it"

    # Of the environment.
    ENVIRONMENT = "needs an environment. Name one"
    NO_OUTSIDE_SIMULATOR = (
        "needs an environment that actors can make, and env.spaces stands for none. Change one"
    )
    OUTSIDE_SIMULATOR = "is for env.spaces. Remove it"
    SPARE_COPY = "needs a copy of its own, and env.single_instance allows none. Remove one"
    ONE_AGENT = "is for one agent, and {env} is a game. Remove it"
    GAME = "is for a game of several, and {env} has one. Remove it"
    SINGLE_FRAMES = "takes no stack of frames, and {env} has one. Remove one"

    # Of the network and the transforms.
    FEEDFORWARD = "takes no recurrent network. Remove one"
    WHOLE_ACTIONS = "is for a policy that acts alone, and controller.residual is set. Remove one"
    INFO = (
        f"needs each step's `info`, which {LOG_KEY} lack, and they would fill half of each "
        "batch. Remove one. To start from a controller, name it with `controller`"
    )
    LOG = f"needs logged episodes. Name them with `{LOG_KEY}`"
