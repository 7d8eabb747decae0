"""A run's demonstrations, as rows like its own. Each learner holds them, and none is evicted."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from gymnasium.spaces import Box

from repertory.agent.plan import Plan
from repertory.agent.statistics import running_sums, set_moments
from repertory.config.schema import NO_ENV, Config
from repertory.demonstrations.episodes import Episode, checked
from repertory.demonstrations.exactness import require_exact
from repertory.demonstrations.files import joined, read_log, with_masks
from repertory.demonstrations.inference import inferred_spaces
from repertory.errors import InputError
from repertory.experience.rows import FIRST, Array, Rows, Window, is_step
from repertory.extend.interface import Buffer
from repertory.spaces.actions import first_choices
from repertory.spaces.agent import MASK, Spaces
from repertory.spaces.declared import logged_spaces
from repertory.spaces.leaves import Leaf
from repertory.transforms.hindsight.relabelling import store_goals
from repertory.v1.experience_pb2 import Report


def spaces_of(config: Config) -> Spaces:
    """Those that the config declares, or else the data, or else those that hold the data."""
    declared = logged_spaces(config)
    with _naming(config):
        log = read_log(config, with_rewards=False)
        return with_masks(declared or log.spaces or inferred_spaces(log.episodes), log.episodes)


class Demonstrations:
    def __init__(self, plan: Plan, is_new: bool = False) -> None:
        """A run that `is_new` is also refused logs that could be used, but not exactly."""
        self._plan, spaces, config = plan, plan.spaces, plan.config
        if is_new and config.logged_spaces and config.env.id != NO_ENV:
            raise InputError("logged_spaces is for logs without an environment. Remove it.")
        with _naming(config):
            columns = joined(episodes := _episodes(plan))
            self._has_rewards = "reward" in columns
            self.rows = rows = np.zeros(len(columns["flags"]), plan.layout.dtype)
            for leaf in spaces.leaves:
                rows[leaf.name] = columns[leaf.name][:, -1] if spaces.stack else columns[leaf.name]
            rows["reward"], rows["flags"] = columns.get("reward", 0), columns["flags"]
            self._steps = np.flatnonzero(is_step(rows["flags"]))
            rows["action"][self._steps] = _actions(columns, spaces)[self._steps]
            if spaces.mask == MASK:
                rows[MASK] = columns.get(MASK, True)
                rows[MASK][~is_step(rows["flags"]) & ~rows[MASK].any(1)] = True
            if is_new:
                require_exact(plan, episodes, rows)
        if config.replay.hindsight:
            store_goals(rows[None], np.random.default_rng(config.seed))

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
        if plan.config.normalize.rewards and self._has_rewards:
            discount = plan.config.algo.gamma * (steps["flags"] & FIRST == 0)
            sums = running_sums(steps["reward"].astype(float), discount, np.zeros(()))
            set_moments(report.moments["return"], sums)
        return report


def _episodes(plan: Plan) -> list[Episode]:
    needs_rewards = isinstance(plan.table, Buffer) and plan.algorithm.uses_rewards
    episodes = checked(read_log(plan.config, needs_rewards).episodes, plan.spaces)
    if needs_rewards and episodes[0].rewards is None:
        raise InputError(
            f"It has no rewards, and {plan.config.algo.name} learns from them. Add them, name "
            "them with columns.reward, or use bc."
        )
    if not plan.mixes_demonstrations or MASK not in episodes[0].shown:
        return episodes
    # A value is bootstrapped from the best legal action, so the last mask must be known.
    known = (
        e if e.terminated or e.shown[MASK][-1].any() else e.without_last_step() for e in episodes
    )
    return checked(known, plan.spaces)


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
def _naming(config: Config) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"demonstrations, {config.demonstrations}: {error}") from None
