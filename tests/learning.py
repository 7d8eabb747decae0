"""Checks that a plan learns, and trains it for no longer than that takes."""

from dataclasses import dataclass

import torch

from tests.builders import fit, score_of

_CHECKS = 10


@dataclass(eq=False)
class Above:
    bound: float

    def __eq__(self, found):
        return found > self.bound

    __hash__ = None


def assert_learns(plan, fetches, expected, measure=score_of, train=fit):
    """The measure must be as expected after so many fetches, or else have settled there sooner.

    It has settled once it has been so for the whole second half of the training until then, which
    a value that only passes through is not. Returns the training, and the fetches that it took.
    """
    if plan.config.algo.name in ("a2c", "impala"):  # They take one gradient step for a fetch.
        fetches *= 6
    period, made, found = max(fetches // _CHECKS, 1), 0, []

    def has_settled():
        second_half = found[len(found) // 2 - 1 :]
        return len(found) > 1 and all(expected == each for each in second_half)

    def check(training):
        nonlocal made
        made += 1
        if made % period == 0:
            with torch.random.fork_rng():
                found.append(measure(training))
        return has_settled()

    training = train(plan, fetches, check)
    assert has_settled() or expected == measure(training), f"{found} is not {expected}"
    return training, made


def q_value(training):
    return training.latest_metrics["q_value"].item()
