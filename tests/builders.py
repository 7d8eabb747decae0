"""Builds plans, and takes them through an actor's and a learner's parts in this process."""

from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from repertory.agent.acting import snapshot
from repertory.config.draft import Draft
from repertory.config.schema import MEMORIES
from repertory.envs.make.factory import EnvFactory
from repertory.envs.step.copies import make_copies, require_spaces
from repertory.evaluation.play import finish, play
from repertory.experience.rows import is_step
from repertory.planning import isolation
from repertory.planning.preflight import prepare
from repertory.trained.scoring import Evaluation
from repertory.transport.weights import Weights
from repertory.v1.run_pb2 import Lease
from repertory_actor.block_writer import BlockWriter
from repertory_actor.local_copies import LocalCopies
from repertory_actor.replay_client import Assignment
from repertory_learner.hardware.transfer import to_batch
from repertory_learner.modes.assembly import BatchAssembly
from repertory_learner.training import Training

TOYS = Path(__file__).with_name("toys.py")
CPU = torch.device("cpu")
# Trying two copies of a toy would start a process. The second is tests/transforms/games.py.
isolation.SOUND_PACKAGES += ("tests.", "games.")


def toy(name):
    return name if ":" in name or "-v" in name else f"{TOYS}:{name}"


def slow_toy(name):
    return f"{TOYS.with_name('slow_toys.py')}:{name}"


def shaped_toy(name):
    return f"{TOYS.with_name('shaped_toys.py')}:{name}"


def experiment_toy(name):
    return f"{TOYS.with_name('experiment_toys.py')}:{name}"


def sparse_toy(name):
    return f"{TOYS.with_name('sparse_toys.py')}:{name}"


def quirky_toy(name):
    return f"{TOYS.with_name('quirky_toys.py')}:{name}"


def game(name):
    return f"{TOYS.with_name('games.py')}:{name}"


def draft_for(name, kwargs=None, **keys):
    """In keys, a double underscore stands for a dot."""
    draft = Draft()
    draft.update({"env": {"id": toy(name), "kwargs": kwargs or {}}}, "test")
    draft.update({key.replace("__", "."): value for key, value in keys.items()}, "test")
    network, algo = (draft.values.get(section, {}) for section in ("network", "algo"))
    if isinstance(network, dict) and isinstance(algo, dict) and not any(map(network.get, MEMORIES)):
        # Shared settings size the sequences for whichever test adds a memory.
        for key in ("sequence_length", "burn_in"):
            algo.pop(key, None)
    return draft


def plan_for(name, kwargs=None, **keys):
    return prepare(draft_for(name, kwargs, **keys)).plan


def copies_of(name, kwargs=None, count=1, **keys):
    return make_copies(EnvFactory(draft_for(name, kwargs, **keys).config.env), 0, count)


def copies_for(plan, count, first=0, factory=None):
    copies = make_copies(factory or EnvFactory(plan.config.env), first, count)
    require_spaces(copies, plan.spaces, plan.config.env.id)
    return copies


class Rollout:
    """An actor that holds every slot."""

    def __init__(self, plan, lease=1, factory=None):
        self.plan = plan
        self.weights = Training(plan, CPU).weights
        self._leases = {slot: Lease(slot=slot, id=lease) for slot in range(plan.layout.slots)}
        self._writer, self._rounds, self._blocks = BlockWriter(plan, "run", self), 0, []
        self.copies = LocalCopies(plan, self._writer)
        self.collector = self.copies.collector
        for each in self._leases.values():
            self.copies.take(each, 1, lambda first, count: copies_for(plan, count, first, factory))

    def insert(self, run_id, blocks, size):
        """It stands where the replay client would."""
        self._blocks += blocks

    def faults(self):
        return self.copies.drain_faults()

    def blocks(self, weights=None):
        """One round's. `weights` has those to use for each step."""
        self._rounds, self._blocks = self._rounds + 1, []
        self._writer.follow(
            Assignment(
                epoch=1, leases=self._leases, slot_credit=dict.fromkeys(self._leases, self._rounds)
            )
        )
        weights = iter(weights or ())
        while len(self._blocks) < len(self._leases):
            self.collector.use(next(weights, self.weights), epoch=1)
            self.copies.advance()
        return self._blocks

    def segments(self, blocks=None):
        """[streams, rows] of one round."""
        layout, blocks = self.plan.layout, blocks or self.blocks()
        return layout.segments(
            layout.plain(b"".join(b.rows or b"".join(b.compressed_rows) for b in blocks))
        )


def windows_in(segments, layout):
    """Those that have a step to train on, as a table would offer them."""
    if layout.is_queue:
        return segments
    window = layout.window
    windows = np.concatenate([segments[:, s : s + window.rows] for s in layout.window_starts])
    return windows[is_step(windows["flags"][:, window.history : -window.lookahead]).any(axis=1)]


def a_batch(plan, device=CPU):
    windows = windows_in(Rollout(plan).segments(), plan.layout)
    wanted = np.arange(plan.layout.spec.fetch_windows) % len(windows)
    return to_batch(windows[wanted], plan, device)


def fit(plan, fetches, after_update=lambda training: None):
    """Trains with no services in between, so that a seed decides everything.

    It stops early if `after_update` returns True.
    """
    rollout, training = Rollout(plan), Training(plan, CPU)
    layout, rng, stored = plan.layout, np.random.default_rng(0), []
    assembly = BatchAssembly(training)
    for _ in range(fetches):
        rollout.weights = training.weights
        blocks = rollout.blocks()
        windows = windows_in(rollout.segments(blocks), layout)
        for block in blocks:
            flags = layout.segments(block.rows)["flags"][:, layout.new_rows]
            block.report.steps = int(is_step(flags).sum())
        if not layout.is_queue:
            stored = [np.concatenate([*stored, windows])]
            if not len(stored[0]):  # A stream's first rows wait for their lookahead.
                continue
            windows = rng.choice(stored[0], layout.spec.fetch_windows)
        clock = training.count([block.report for block in blocks], epoch=0)
        training.learn(assembly.batch(windows), clock)
        if after_update(training):
            break
    return training


def fit_offline(plan, fetches):
    assembly = BatchAssembly(training := Training(plan, CPU))
    for _ in range(fetches):
        training.learn(
            assembly.batch(assembly.logged(plan.layout.spec.fetch_windows)), training.clock()
        )
    return training


def acting_of(training):
    acting = training.plan.acting()
    acting.load(Weights.of(snapshot(training.policy)))
    return acting


def score_of(training, episodes=20):
    copies = copies_for(training.plan, episodes)
    scores = finish(play(copies, acting_of(training).player(), range(episodes), 100))
    return np.mean(training.plan.scored(scores).returns)


def explored(training, streams, steps):
    """The actions, [steps, streams, ...], of an episode in which every observation is 1."""
    acting, actions = acting_of(training), []
    carry, shown = acting.empty_carry(streams), {"observation": np.ones((streams, 1), np.float32)}
    numbers = torch.arange(streams) % training.plan.config.collect.streams
    for _ in range(steps):
        outputs, carry = acting.explore(shown, carry, numbers)
        actions.append(outputs["action"])
    return np.stack(actions)


def evaluate(checkpoint, episodes, seed):
    with closing(Evaluation(checkpoint, episodes)) as evaluation:
        evaluation.run(range(seed, seed + episodes))
        return evaluation.result(), evaluation.faults()
