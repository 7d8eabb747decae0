"""Scores a checkpoint in this process, on seeds that its run never saw."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from repertory.agent.plan import Plan
from repertory.agent.steering import player_of
from repertory.config.measures import with_help
from repertory.config.schema import Config
from repertory.envs.controllers import Controller
from repertory.envs.make.factory import EnvFactory
from repertory.envs.step.copies import Copies, make_copies, require_spaces
from repertory.envs.step.workers import WorkerCopies, WorkerPool
from repertory.errors import InputError
from repertory.evaluation.pairing import paired
from repertory.evaluation.play import MAX_WAVE, Scores, finish
from repertory.evaluation.scores import result_of, score
from repertory.evaluation.traces import Trace, Tracer
from repertory.experience.rows import FINAL, Array
from repertory.planning.kinds import kind_of
from repertory.rendering.camera import Camera
from repertory.rendering.screen import Screen
from repertory.rendering.video import Video
from repertory.runs.trusted import trusted_checkpoint
from repertory.system.poller import Poller
from repertory.system.seeds import HELD_OUT_LIMIT
from repertory.system.watchdog import Heartbeat
from repertory.trained.loading import acting_from


class Evaluation:
    """Plays episodes and keeps their scores. If they are filmed or shown, it plays one by one."""

    def __init__(
        self,
        checkpoint: Path | Plan,
        episodes: int,
        config: Config | None = None,
        video: Video | None = None,
        window: Screen | None = None,
        records: bool = False,
        seed: int = 0,
        stand_in: Controller | None = None,
    ) -> None:
        """`episodes` only limits the number of copies. `config` replaces the saved one's
        environment and limit on an episode. `seed` is for an environment that is made with one.

        A `stand_in` plays in the policy's place, and needs only a plan instead of a checkpoint.
        """
        torch.set_num_threads(1)
        self._cleanup = ExitStack()
        self._cleanup.callback(os.chdir, Path.cwd())  # The user's code may leave it.
        self._stand_in = stand_in
        self._corrected_steps = 0
        """Those that the checkpoint was trained on."""
        if isinstance(checkpoint, Plan):
            self._plan, policy = checkpoint, checkpoint.policy()
            checkpoint.load_frozen(policy)
            self._acting = checkpoint.acting(policy)
        else:
            self.load(checkpoint)
        self.config = config or self._plan.config
        env = self.config.env
        self.scores = Scores()
        spaces = self._plan.spaces.of_env
        if self._plan.config.env.spaces is not None:
            # Declared bounds and dtypes are seldom those of a simulator, and need not be.
            spaces = replace(spaces, is_inferred=True)
        self._recording = kind_of(spaces).recording(spaces) if records else None
        self._window = window
        self._screens = [screen for screen in (video, window) if screen]
        self._camera = Camera(env.id, own_window=video is None) if self._screens else None
        collect = self._plan.config.collect
        count = 1 if self._camera else min(episodes, collect.streams, MAX_WAVE)
        factory = EnvFactory(env, self._camera, first_seed=seed)
        if collect.workers is True and count > 1:
            poller = self._cleanup.enter_context(closing(Poller()))
            pool = self._cleanup.enter_context(
                closing(WorkerPool(factory, spaces, poller, Heartbeat()))
            )
            # Random opponents draw from one generator, so their copies must not race.
            agents = self._plan.config.agents
            has_opponents = agents.follow is not None or bool(agents.frozen)
            self._copies: Copies = WorkerCopies(pool, 0, count, True, has_opponents)
        else:
            self._copies = self._cleanup.enter_context(closing(make_copies(factory, 0, count)))
            require_spaces(self._copies, spaces, env.id)

    def load(self, checkpoint: Path) -> None:
        """Loads the weights that further episodes are played with."""
        saved = trusted_checkpoint(checkpoint)
        self._plan, self._acting = acting_from(saved)
        self.env_steps: int = saved.counters.get("env_steps", 0)
        self._corrected_steps = saved.counters.get("corrected_steps", 0)

    @property
    def trained_with(self) -> Config:
        return self._plan.config

    @property
    def flaws(self) -> list[str]:
        """The environment's flaws for which a new run would be refused."""
        flaw = self._copies.faults.factory.flaw
        return [flaw] if flaw else []

    def run(self, seeds: Sequence[int], on_step: Callable[[int], None] = lambda _: None) -> None:
        """Plays the seeds, and tells `on_step` how many are over. Closing a window is Ctrl-C."""
        for wave in self._waves(seeds):
            self._run_wave(wave, on_step)

    def run_unseen(
        self, controller: Controller, on_step: Callable[[int], None] = lambda _: None
    ) -> Scores:
        """Has a controller play the seeds so far, in the same waves, and shows none of that."""
        scores = Scores()
        for wave in self._waves(self.scores.seeds):
            scores.extend(self._unseen(wave, controller))
            on_step(len(scores.returns))
        return scores

    def trace(self, seed: int, controller: Controller | None = None) -> Trace:
        """One more episode, of the usual player or else of a controller. It does not count."""
        tracer = Tracer(self._plan.spaces.of_env)
        self._unseen([seed], controller or self._stand_in, tracer)
        return tracer.trace(seed)

    def result(self, controller: Scores | None = None) -> dict[str, Any]:
        """As `evaluate --json` prints it, with the scores of `run_unseen` if there are any."""
        against = paired(self._plan, self.scores, controller) if controller else {}
        return with_help(result_of(self._plan, self.scores), self._corrected_steps) | against

    def recorded(self) -> dict[str, Array]:
        """Returns the arrays of the episodes in the result, if it was made with `records`."""
        assert self._recording is not None
        about = self._plan.about_episodes(self.scores.seeds)
        return {**self._recording.arrays(self.scores), **about}

    def faults(self) -> list[str]:
        """Returns the faults that the environment has recovered from."""
        return self._copies.faults.drain()

    def close(self) -> None:
        self._cleanup.close()

    def _waves(self, seeds: Sequence[int]) -> list[Sequence[int]]:
        # Of a vector environment's copies, only the first is seen.
        width = 1 if self._camera else len(self._copies)
        return [seeds[start : start + width] for start in range(0, len(seeds), width)]

    def _unseen(
        self, seeds: Sequence[int], controller: Controller | None, tracer: Tracer | None = None
    ) -> Scores:
        def discard_frames() -> None:
            if self._camera:
                self._camera.drain()

        player = player_of(self._plan, self._acting.player(), controller)
        steps = score(self._plan, player, self._copies, seeds, self.config, tracer)
        return finish(steps, discard_frames)

    def _run_wave(self, seeds: Sequence[int], on_step: Callable[[int], None]) -> None:
        copies, player = self._copies, player_of(self._plan, self._acting.player(), self._stand_in)
        ended = np.zeros(len(seeds), np.bool_)

        def after_step() -> None:
            self._show()
            ended[copies.flags[: len(seeds)] & FINAL != 0] = True
            on_step(len(self.scores.returns) + int(ended.sum()))

        steps = score(self._plan, player, copies, seeds, self.config, self._recording)
        scores = finish(steps, after_step)
        if self._recording:
            self._recording.keep()
        self.scores.extend(scores)

    def _show(self) -> None:
        if self._camera:
            for frame in self._camera.drain():
                for screen in self._screens:
                    screen.add(frame, self._camera.fps)
        if self._window and self._window.is_dismissed:
            raise KeyboardInterrupt


def held_out(seed: int, episodes: int) -> range:
    if not 0 <= seed <= HELD_OUT_LIMIT - episodes:
        raise InputError(
            f"--seed must be from 0 to {HELD_OUT_LIMIT - episodes:,}: training uses higher ones."
        )
    return range(seed, seed + episodes)
