"""Builds plans, and takes them through an actor's and a learner's parts in this process."""

from pathlib import Path

import numpy as np
import torch

from repertory.acting import Acting
from repertory.config.draft import Draft
from repertory.envs.copies import make_copies
from repertory.envs.factory import EnvFactory
from repertory.prepare import prepare
from repertory.rows import is_step
from repertory.v1.run_pb2 import Lease
from repertory_actor.collector import Collector, Slot
from repertory_learner.device import to_batch
from repertory_learner.training import Training

TOYS = Path(__file__).with_name("toys.py")
CPU = torch.device("cpu")


def toy(name):
    return f"{TOYS}:{name}"


def draft_for(name, kwargs=None, **keys):
    """In keys, a double underscore stands for a dot."""
    draft = Draft()
    draft.update({"env": {"id": toy(name), "kwargs": kwargs or {}}}, "test")
    draft.update({key.replace("__", "."): value for key, value in keys.items()}, "test")
    return draft


def plan_for(name, kwargs=None, **keys):
    return prepare(draft_for(name, kwargs, **keys)).plan


def copies_of(name, kwargs=None, count=1, **keys):
    return make_copies(EnvFactory(draft_for(name, kwargs, **keys).config().env), 0, count)


class Rollout:
    """An actor that holds every slot."""

    def __init__(self, plan, lease=1, factory=None):
        self.plan = plan
        self.collector = Collector(plan)
        factory, width = factory or EnvFactory(plan.config.env), plan.config.collect.slot_streams
        self.slots = [
            Slot(plan, Lease(slot=index, id=lease), 1, make_copies(factory, index * width, width))
            for index in range(plan.layout.slots)
        ]
        self.weights = Training(plan, CPU).weights

    def blocks(self):
        return self.collector.collect(self.slots, lambda: self.weights)

    def segments(self, blocks=None):
        """[streams, rows] of one round."""
        return np.concatenate([self.plan.layout.segments(b.rows) for b in blocks or self.blocks()])


def fit(plan, fetches):
    """Trains with no services in between, so that a seed decides everything."""
    rollout, training = Rollout(plan), Training(plan, CPU)
    layout, rng, stored = plan.layout, np.random.default_rng(0), []
    for _ in range(fetches):
        rollout.weights = training.weights
        blocks = rollout.blocks()
        windows = rollout.segments(blocks)
        for block in blocks:
            flags = layout.segments(block.rows)["flags"][:, layout.new_rows]
            block.report.steps = int(is_step(flags).sum())
        if not layout.is_queue:
            pairs = np.stack([windows[:, :-1].ravel(), windows[:, 1:].ravel()], axis=1)
            stored.append(pairs[is_step(pairs["flags"][:, 0])])
            windows = rng.choice(np.concatenate(stored), layout.spec.fetch_windows)
        clock = training.clock()
        training.count([block.report for block in blocks], epoch=0)
        training.learn(to_batch(windows, plan, CPU), clock)
    return training


def acting_of(training):
    acting = Acting(training.plan.policy())
    acting.load_encoded(training.weights.tensors)
    return acting
