"""A run's demonstrations, as rows like its own. Each learner holds them, and none is evicted."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from gymnasium.spaces import Box

from repertory.agent.plan import Plan
from repertory.agent.statistics import running_sums, set_moments
from repertory.config.schema import Config
from repertory.demonstrations.episodes import checked
from repertory.demonstrations.files import joined, read_episodes
from repertory.errors import InputError
from repertory.experience.hindsight import store_goals
from repertory.experience.rows import FIRST, Array, Rows, Window, is_step
from repertory.spaces.actions import first_choices
from repertory.spaces.agent import MASK, Spaces
from repertory.spaces.leaves import Leaf
from repertory.v1.experience_pb2 import Report


def spaces_of(config: Config) -> Spaces:
    """Those that the data declares."""
    with _naming(config) as source:
        return read_episodes(source, config.replay.rows, config.replay.bytes)[0]


class Demonstrations:
    def __init__(self, plan: Plan, is_new: bool = False) -> None:
        self._plan, spaces, replay = plan, plan.spaces, plan.config.replay
        with _naming(plan.config) as source:
            episodes = read_episodes(source, replay.rows, replay.bytes)[1]
            columns = joined(checked(episodes, spaces))
        self.rows = rows = np.zeros(len(columns["flags"]), plan.layout.dtype)
        for leaf in spaces.leaves:
            rows[leaf.name] = columns[leaf.name][:, -1] if spaces.stack else columns[leaf.name]
        if spaces.mask == MASK:
            rows[MASK] = columns.get(MASK, True)
        rows["reward"], rows["flags"] = columns["reward"], columns["flags"]
        self._steps = np.flatnonzero(is_step(rows["flags"]))
        rows["action"][self._steps] = _actions(columns, spaces)[self._steps]
        if replay.hindsight:
            store_goals(rows[None], np.random.default_rng(plan.config.seed))

    def sample(self, count: int, window: Window, rng: np.random.Generator) -> Rows:
        """[count, window.rows]. Each has a step among the rows that are trained on."""
        step = rng.choice(self._steps, count) - rng.integers(window.length, size=count)
        places = (step - window.history)[:, None] + np.arange(window.rows)
        windows: Rows = self.rows[places.clip(0, len(self.rows) - 1)]
        windows["flags"][(places < 0) | (places >= len(self.rows))] = 0
        return windows

    def moments(self) -> Report:
        """For the normaliser, as if an actor had sent them."""
        plan, steps = self._plan, self.rows[self._steps]
        report = Report(steps=len(steps))
        for name in plan.normalized_fields:
            set_moments(report.moments[name], steps[name])
        if plan.config.normalize.rewards:
            discount = plan.config.algo.gamma * (steps["flags"] & FIRST == 0)
            sums = running_sums(steps["reward"].astype(float), discount, np.zeros(()))
            set_moments(report.moments["return"], sums)
        return report


def _actions(columns: dict[str, Array], spaces: Spaces) -> Array:
    """As rows hold them: in one array, with each choice counted from 0."""

    def flat(leaf: Leaf) -> Array:
        values, space = columns[leaf.name], leaf.space
        if isinstance(space, Box):
            return np.asarray(values.clip(space.low, space.high)).reshape(len(values), -1)
        values = values - first_choices(space)
        return values.reshape(len(values), -1)

    by_name = {leaf.name: leaf for leaf in spaces.action_leaves}
    order = spaces.structure.places if spaces.structure else by_name
    return np.hstack([flat(by_name[name]) for name in order]).reshape(
        -1, *spaces.action_field.shape
    )


@contextmanager
def _naming(config: Config) -> Iterator[str]:
    try:
        yield str(config.demonstrations)
    except InputError as error:
        raise InputError(f"demonstrations, {config.demonstrations}: {error}") from None
