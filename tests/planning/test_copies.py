"""The number of copies follows the simulator, the machine, the learner and the budget."""

from dataclasses import replace

import pytest

from repertory.envs.check.probe import Footprint
from repertory.envs.step.pace import Pace
from repertory.planning import copies
from repertory.planning.copies import Sizing, choose
from repertory.planning.estimate import Timings
from repertory.planning.preflight import prepare
from repertory.planning.resolve import resolve
from repertory.system.room import Room
from tests.builders import draft_for, slow_toy

ROOM = Room(cores=4, memory=16 * 10**9)
WORKER = Footprint(bytes=10**7)


def sizing_for(room=ROOM, learning=1e-5, earlier=None):
    """With a learner that takes so many seconds for each step."""

    def time(plan, tried):
        pace, streams = tried.pace, plan.config.collect.streams
        costs = pace.computing, pace.waiting, 0, 0, learning
        return Timings(*costs, streams, True, True, False, tried.elsewhere)

    return Sizing(room, time, earlier)


@pytest.fixture(scope="module")
def probed():
    """Its episodes have 8 steps, and it waits for 0.5 s in each."""
    prepared = prepare(draft_for("Toy", {"length": 8, "discrete": True}))
    tried = replace(prepared.probe, stepping=Pace(1, 0, 0.5), resetting=Pace(1), episode_steps=8)
    return prepared.plan.spaces, replace(tried, footprint=WORKER, elsewhere=0)


@pytest.fixture
def chosen(probed, monkeypatch):
    """Chooses from given measurements, where the tests further down take real ones."""
    monkeypatch.setattr(copies, "side_by_side", lambda _, __, tried, ___: (tried.footprint, None))
    spaces, waiting = probed

    def choice(keys, sizing=None, **measured):
        draft, tried = draft_for("Toy", **{"algo": "dqn"} | keys), replace(waiting, **measured)

        def plan_with(streams):
            given = draft.filled({"collect": {"streams": streams}}, "check") if streams else draft
            return resolve(given, spaces, is_slow=tried.wants_workers)

        found = choose(plan_with(None), tried, sizing or sizing_for(), plan_with)
        return found.plan.config.collect.streams, found.reason

    return choice


@pytest.mark.parametrize(
    ("keys", "sizing", "measured", "number", "reason"),
    [
        ({}, None, {}, 256, "could cost learning"),
        # 100 steps a second, once it is compiled, take 50 copies.
        ({}, sizing_for(learning=0.015), {}, 32, "wait for the learner"),
        # Four cores make 80 steps a second, which take 40 copies.
        ({}, None, {"elsewhere": 0.05}, 32, "wait for the cores"),
        # They could just serve 32 copies of 20 ms, but would keep them waiting.
        ({}, None, {"elsewhere": 0.002, "stepping": Pace(1, 0, 0.02)}, 16, "wait for the cores"),
        ({}, None, {"stepping": Pace(1, 0.5, 0)}, 8, "wait for the cores"),
        ({}, sizing_for(replace(ROOM, cores=64)), {"stepping": Pace(1, 0.5, 0)}, 32, "the cores"),
        ({"episodes": 100}, None, {"stepping": Pace(1, 0, 5)}, 32, "too few episodes"),
        ({"steps": 20_000}, None, {"episode_steps": 200}, 32, "too few episodes"),
        ({"steps": 1600, "algo__warmup_steps": 0}, None, {}, 32, "too short"),
        ({"seconds": 10}, None, {}, 8, "too short"),
        # 64 copies and 64 for evaluations take 12.8 GB, which leaves too little for the buffer.
        ({}, None, {"footprint": Footprint(10**8)}, 32, "MB of memory"),
        ({"evaluation__episodes": 0}, None, {"footprint": Footprint(10**8)}, 64, "MB of memory"),
        ({}, None, {"footprint": Footprint(2 * 10**9)}, 2, "MB of memory"),
        ({}, sizing_for(replace(ROOM, tasks=100)), {}, 32, "limit on processes"),
        ({}, sizing_for(replace(ROOM, files=1024)), {}, 128, "1,024 open files"),
        # 64 copies would take 160 s to start, for a run of 780 s.
        ({"steps": 100_000}, None, {"footprint": Footprint(1, 1, 10)}, 32, "too long to start"),
        ({}, sizing_for(earlier=64), {}, 64, "first run"),
    ],
)
def test_number_doubles_up_to_the_first_limit(chosen, keys, sizing, measured, number, reason):
    found, why = chosen(keys, sizing, **measured)
    assert found == number
    assert reason in why


def test_on_policy_batch_stays_as_it_is(chosen):
    assert chosen({"algo": "ppo"})[0] == 256  # Its 2,048 steps are then rollouts of 8.
    assert chosen({"algo": "a2c"}) == (64, "more could cost learning")  # Any more would take turns.
    number, reason = chosen({"algo": "ppo", "collect__block_length": 128})
    assert number == 32
    assert "would enlarge the batch" in reason


@pytest.mark.parametrize(
    ("keys", "measured"),
    [
        ({}, {"stepping": Pace(1, 1e-5, 0)}),
        ({"lockstep": True, "collect__workers": True}, {}),
        ({"lockstep": True}, {"footprint": Footprint(2 * 10**9)}),
        ({"collect__workers": False}, {}),
        ({}, {"is_vector": True}),
    ],
)
def test_usual_number_stays_where_speed_does_not_count(chosen, keys, measured):
    assert chosen(keys, **measured) == (8, None)


def prepared(name, kwargs, room=ROOM, **keys):
    return prepare(draft_for(slow_toy(name), kwargs, algo="dqn", **keys), sizing=sizing_for(room))


@pytest.mark.slow
def test_simulator_that_waits_gets_more_copies_and_says_why():
    found = prepared("Waiting", {"seconds": 0.1})
    assert found.config["collect"]["streams"] == 256
    assert found.notes[-1].startswith("Chose 256 copies, since a step takes")
    assert found.plan.origins["collect.streams"].startswith("auto: a step takes")
    assert found.probe.footprint.bytes < 30e6


@pytest.mark.slow
def test_copies_that_queue_for_one_server_stay_few(tmp_path):
    found = prepared("Queueing", {"server": str(tmp_path / "server"), "seconds": 0.4})
    assert found.notes[-1].startswith("Chose 8 copies")
    assert "slow each other down" in found.notes[-1]


@pytest.mark.slow
def test_copies_that_cannot_all_start_stay_few():
    found = prepared("Licensed", {})
    assert found.notes[-1].startswith("Chose 8 copies")
    assert "failed before its first step" in found.notes[-1]


@pytest.mark.slow
def test_memory_of_a_copys_own_programs_counts():
    # Copies may have 1,000 MB, and each is given half as much again as it takes at first.
    room, kwargs = Room(4, 1250 * 10**6), {"megabytes": 100, "seconds": 0.1}
    keys = {"replay__rows": 10_000, "evaluation__episodes": 0}
    assert prepared("Heavy", kwargs, room, **keys).config["collect"]["streams"] == 4
    too_many = prepared("Heavy", kwargs, room, collect__streams=16, **keys)
    assert too_many.config["collect"]["streams"] == 16
    assert too_many.warnings[-1].startswith("16 copies would need")


@pytest.mark.slow
def test_what_another_program_computes_does_not_pass_for_waiting():
    assert prepare(draft_for(slow_toy("Delegating"))).probe.elsewhere > 0.015
