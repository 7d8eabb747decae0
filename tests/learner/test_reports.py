"""Actors' own reports are all counted, and no other can crash or poison the learner."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from repertory.agent.acting import snapshot
from repertory.experience.reports import check_report
from repertory.networks.features import Features
from repertory.v1.experience_pb2 import Moments, Report
from repertory_learner.normalizer import Normalizer
from tests.builders import Rollout, game, plan_for
from tests.fuzzing import times

KEYS = {"normalize__observations": True, "normalize__rewards": True, "network__hidden": [4]}
KEYS |= {"collect__streams": 2, "collect__slots": 1, "collect__block_length": 16}
STACK = {"id": "FrameStackObservation", "kwargs": {"stack_size": 3}}
NUMBERS = st.lists(st.floats(), max_size=2).map(lambda values: np.float64(values).tobytes())
MOMENTS = st.builds(Moments, mean=NUMBERS | st.binary(max_size=9), variance=NUMBERS)
REPORTS = st.builds(
    Report,
    steps=st.integers(0, 2),
    moments=st.dictionaries(st.sampled_from(["observation", "return", "action"]), MOMENTS),
)


@pytest.fixture(scope="module")
def plan():
    return plan_for("Toy", **KEYS)


def report_of(steps, mean, variance):
    moments = Moments(mean=np.float64(mean).tobytes(), variance=np.float64(variance).tobytes())
    return Report(steps=steps, moments={"observation": moments})


@pytest.mark.parametrize(
    ("name", "kwargs", "keys"),
    [
        ("Toy", {}, {"env__wrappers": [STACK]}),
        (game("Shifts"), {}, {"agents__identify": True}),
        (game("Signal"), {}, {"algo": "mappo"}),
        (game("Dials"), {"unequal": True}, {"agents__policies": "central"}),
    ],
)
def test_actors_reports_are_accepted_and_have_the_moments_expected(name, kwargs, keys):
    plan = plan_for(name, kwargs, **KEYS, **keys)
    report = Rollout(plan).blocks()[0].report
    assert report.episodes.returns
    check_report(report, plan.layout, steps=plan.layout.block_rows)
    assert {name: len(each.mean) // 8 for name, each in report.moments.items()} == plan.moment_sizes
    report.episodes.agent_returns.append(math.inf)
    with pytest.raises(ValueError, match="agent_returns"):
        check_report(report, plan.layout, steps=plan.layout.block_rows)


@times(2)
@given(reports=st.lists(REPORTS, max_size=3))
def test_any_moments_leave_the_statistics_finite(plan, reports):
    normalizer, features = Normalizer(plan.moment_sizes), Features(plan.spaces, normalize=True)
    normalizer.merge(reports)
    normalizer.apply(features)
    assert all(np.isfinite(x).all() for x in (normalizer.state | snapshot(features)).values())
    assert (features.encoders[0].deviation > 0).all()


@pytest.mark.parametrize(
    "bad", [(0, 5, 5), (1, [1, 2], [1, 2]), (1, math.nan, 1), (1, 1e50, 1), (1, 0, -9)], ids=str
)
def test_moments_that_do_not_fit_are_left_out_and_the_rest_count(plan, bad):
    normalizer = Normalizer(plan.moment_sizes)
    normalizer.merge([report_of(*bad), report_of(2, 1, 0), report_of(*bad), report_of(2, 3, 0)])
    assert normalizer.state["observation"].tolist() == [[4], [2], [1]]
