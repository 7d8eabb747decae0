"""Cutting a trace, with each segment's own graph run in place of compiled code."""

import json

import pytest
import torch

from repertory.accelerate.compiler.build import graph_of
from repertory.accelerate.compiler.program import Program
from repertory.accelerate.compiler.segments import Segment, segmented
from repertory.accelerate.trace import Trace, numbers_in


def long(x):
    for _ in range(8):
        x = (x + 1).sin()
    return x


def replayed(work):
    """What runs `work` again, and its segments. Like compiled code, they return copies."""
    with Trace() as trace:
        result = work()
    assert trace.obstacle is None
    results = [*numbers_in(trace.refs(result))]
    steps = segmented(trace, results)
    sources = [step.source for step in steps if isinstance(step, Segment)]
    graphs = {source: graph_of(json.loads(source)) for source in sources}
    code = {s: lambda xs, g=g: [x.clone() for x in g(*xs)] for s, g in graphs.items()}
    return Program(trace, steps, results, code).run, sources


def test_steps_between_writes_share_one_segment_and_draw_the_same_random_numbers():
    weights, data = torch.ones(3), torch.rand(4, 3)

    def work():
        for row in data[torch.randperm(4)].unbind():
            features = long(row * weights)
            weights.add_(features + torch.randn_like(features))
        return [weights * 2]

    run, sources = replayed(work)
    assert (len(sources), len(set(sources))) == (4, 1)
    data.uniform_()
    found = []
    for attempt in (work, run):
        torch.manual_seed(0)
        weights.fill_(1)
        found.append(attempt())
    torch.testing.assert_close(*found, rtol=0, atol=0)


def test_write_through_a_view_reaches_what_it_is_a_view_of():
    given, state = torch.rand(4), torch.zeros(())

    def work():
        whole = long(given) * torch.tensor(2.0).add_(1)
        part = whole[:2]
        state.add_(1)
        part.zero_()
        return [whole]

    run, _ = replayed(work)
    torch.testing.assert_close(run(), work(), rtol=0, atol=0)


@pytest.mark.parametrize("work", [lambda x: x.sum().item(), lambda x: x[x > 0], torch.nonzero])
def test_code_that_reads_values_is_not_replayed(work):
    with Trace() as trace:
        work(torch.ones(2))
    assert "reads a tensor's values" in trace.obstacle
