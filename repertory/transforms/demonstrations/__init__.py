"""Learning from logged episodes.

Off-policy they are half of every batch (Ball et al. 2023), and offline all of it. An on-policy run
starts from a clone, as does one that may drive hardware. Each learner holds them in its own memory,
and none is evicted.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from repertory.agent.plan import Plan
from repertory.agent.transforming import Transforms, observation_samples
from repertory.config.schema import NO_ENV
from repertory.experience.rows import Rows, Window, is_step
from repertory.extend import Config, InputError, Need, Queue, Spaces, Start, StochasticPolicy
from repertory.extend.transform import LogTransform
from repertory.logs.files import read_log, with_masks
from repertory.logs.inference import inferred_spaces
from repertory.spaces.declared import logged_spaces
from repertory.transforms.demonstrations.agent_rows import agent_rows
from repertory.transforms.demonstrations.cloning import clone
from repertory.transforms.demonstrations.game_rows import game_rows

_READERS: dict[Need, Callable[..., Rows]] = {Need.ONE_AGENT: agent_rows, Need.GAME: game_rows}


class Demonstrations(LogTransform):
    requires = (Need.WHOLE_ACTIONS,)

    rows: Rows
    """All episodes end to end, as the run's own table would hold them."""

    @staticmethod
    def logged_spaces(config: Config) -> Spaces:
        """Those that the config declares, or else the log, or else those that hold its data."""
        declared = logged_spaces(config)
        with _naming(config):
            log = read_log(str(config.demonstrations), config, with_rewards=False)
            return with_masks(declared or log.spaces or inferred_spaces(log.episodes), log.episodes)

    def check(self, plan: Plan, is_new: bool) -> None:
        config = self.config
        if is_new and config.logged_spaces and config.env.id != NO_ENV:
            raise InputError("logged_spaces is for logs without an environment. Remove it.")
        if isinstance(plan.table, Queue) and not all(
            isinstance(lone.policy(), StochasticPolicy) for lone in plan.lone_plans
        ):
            raise InputError(f"{config.algo.name} has no StochasticPolicy to clone demonstrations.")
        self._read(plan, is_new)

    def on_start(self, start: Start) -> None:
        plan = start.plan
        has_rewards = self._read(plan, must_be_exact=False)
        if not start.is_new:
            return
        rows = self.rows[None]
        # The observations count as they were logged, without what transforms would add to them.
        samples = Transforms(plan).samples(rows, slice(None)) if has_rewards else {}
        samples |= observation_samples(plan, plan.lanes(rows))
        start.add_samples(samples, len(self._steps))
        if plan.starts_from_clone:
            clone(start, self)

    def draw(self, count: int, window: Window, rng: np.random.Generator) -> Rows:
        """Each window has a step among the rows that are trained on."""
        first_trained = rng.choice(self._steps, count) - rng.integers(window.length, size=count)
        places = (first_trained - window.history)[:, None] + np.arange(window.rows)
        windows: Rows = self.rows.take(places, mode="clip")  # Indexing would copy field by field.
        windows["flags"][(places < 0) | (places >= len(self.rows))] = 0
        return windows

    def _read(self, plan: Plan, must_be_exact: bool) -> bool:
        """Returns whether the log has rewards."""
        needs_rewards = Need.BUFFER in plan.mode.provides and plan.algorithm.uses_rewards
        with _naming(self.config):
            log = read_log(str(self.config.demonstrations), self.config, needs_rewards)
            has_rewards = not log.episodes or any(x.rewards is not None for x in log.episodes)
            if needs_rewards and not has_rewards:
                raise InputError(
                    f"It has no rewards, and {self.config.algo.name} learns from them. Add them, "
                    "name them with columns.reward, or use bc."
                )
            self.rows = _READERS[plan.provides](log, plan, must_be_exact)
        self._steps = np.flatnonzero(is_step(self.rows["flags"]))
        Transforms(plan).fill_log(self.rows[None], np.random.default_rng(self.config.seed))
        return has_rewards


@contextmanager
def _naming(config: Config) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"demonstrations, {config.demonstrations}: {error}") from None
