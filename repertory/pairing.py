"""Refuses parts of a config that cannot work together, or with the environment's spaces."""

from repertory import algorithms
from repertory.algorithms.interface import Algorithm, Buffer, Queue
from repertory.config.draft import Draft
from repertory.config.schema import Config
from repertory.errors import InputError
from repertory.networks.cnn import images
from repertory.spaces import Spaces, summary


def check_spaces(config: Config, algorithm: Algorithm, spaces: Spaces) -> None:
    if objection := algorithm.objection(spaces):
        others = [name for name in algorithms.NAMES if not algorithms.find(name).objection(spaces)]
        raise InputError(
            f"{config.env.id}: {config.algo.name} {objection}. "
            f"Change its action space, or use --algo {' or '.join(others)}."
        )


def check_keys(draft: Draft, config: Config, table: Queue | Buffer, spaces: Spaces) -> None:
    network, mirrors = config.network, config.symmetry.is_declared
    on_policy = f"needs a replay buffer, and {config.algo.name} is on-policy. Remove it"
    conflicts = {
        ("replay.prioritized", on_policy): config.replay.prioritized and isinstance(table, Queue),
        ("symmetry", on_policy): mirrors and isinstance(table, Queue),
        ("symmetry", "cannot mirror the stored state of network.lstm. Remove one"): (
            mirrors and network.lstm
        ),
        ("network.cnn", "is not used with network.module. Remove one"): (
            network.cnn and network.module
        ),
        ("network.cnn", f"finds no image in {summary(spaces.observation)}. Remove it"): (
            network.cnn and not images(spaces)
        ),
        ("network.lstm", f"needs windows that do not overlap, unlike {config.algo.name}'s"): (
            network.lstm
            and isinstance(table, Buffer)
            and table.window.stride != table.window.length
        ),
        ("seconds", "depends on the clock, so lockstep cannot reproduce it. Use steps"): (
            config.seconds and config.lockstep
        ),
        ("video_steps", "needs a copy to film, and env.single_instance allows none. Remove it"): (
            config.video_steps and config.env.single_instance
        ),
    }
    for (key, problem), applies in conflicts.items():
        if applies:
            raise InputError(f"{draft.place(key)}{key} {problem}.")
