"""How many actors a shard asks for."""

import pytest

from repertory.deploy.demand import wanted_actors
from repertory.v1.replay_pb2 import GetStatusResponse


@pytest.mark.parametrize(
    ("bottleneck", "waiting", "cores", "delay", "wanted"),
    [
        ("actors", 0.8, 1.0, 0.9, 6),  # Twice as many, but there are only six slots.
        ("actors", 0.8, 1.9, 0.01, 6),  # Their workers compute.
        ("actors", 0.8, 0.05, 0.01, 4),  # Their workers sleep.
        ("actors", 0.2, 1.0, 0.9, 4),
        ("replay", 0.8, 1.0, 0.9, 4),
        ("learner", 0.0, 0.3, 0.3, 2),
        ("learner", 0.0, float("nan"), 0.3, 1),
    ],
)
def test_four_actors_become_as_many_as_can_help(bottleneck, waiting, cores, delay, wanted):
    status = GetStatusResponse(
        slots=6,
        bottleneck=bottleneck,
        progress={"updates": 1, "steps_per_second": 9, "waiting_share": waiting},
        actors=[{"cores": cores, "delay_share": delay}] * 4,
    )
    assert wanted_actors(status, in_containers=True) == wanted
    status.stall = "The actors wait for the learner."
    assert wanted_actors(status, in_containers=True) == 0


@pytest.mark.parametrize(("delay", "wanted"), [(0.9, 4), (0.01, 2)])
def test_on_one_machine_only_copies_that_wait_for_their_actors_ask_for_more(delay, wanted):
    status = GetStatusResponse(
        slots=6,
        bottleneck="actors",
        progress={"updates": 1, "steps_per_second": 9, "waiting_share": 0.8},
        actors=[{"cores": 8, "delay_share": delay}] * 2,  # Each reports the whole machine's load.
    )
    assert wanted_actors(status, in_containers=False) == wanted
