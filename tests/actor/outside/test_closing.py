"""What is left of the Python client once it is closed."""

import weakref

import pytest

from repertory.client import Simulator
from repertory.errors import RunError

SPACES = {"observation": {"type": "Box", "shape": 1}, "action": {"type": "Discrete", "n": 2}}


@pytest.fixture
def simulator(bench_for):
    with Simulator(bench_for(SPACES).address) as simulator:
        simulator.start([0.0])
        yield simulator


def test_call_is_freed_at_once_so_that_the_exit_cannot_hang_on_it(simulator):
    call = weakref.ref(simulator._responses)
    simulator.close()
    assert call() is None


def test_step_after_closing_names_the_cause(simulator):
    simulator.close()
    with pytest.raises(RunError, match="is closed"):
        simulator.step([0.0], 0)
