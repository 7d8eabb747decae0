"""A device's policy does what the actor's would, and its rows remember the same."""

import asyncio
from contextlib import contextmanager

import numpy as np
import pytest
import torch

from repertory.client import Simulator
from repertory.errors import InputError, RunError
from repertory.experience.rows import is_step
from repertory.v1.run_pb2 import Lease
from repertory_actor.outside.batcher import InferenceBatcher
from repertory_actor.replay_client import Assignment
from repertory_learner.hardware.transfer import to_batch
from tests.actor.outside.batchers import LONE, benched, outside_plan
from tests.builders import CPU, plan_for
from tests.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("onnx_exporter")]

BOX = {"type": "Box", "shape": 2, "low": -2, "high": 2}
NESTED = {
    "observation": {
        "type": "Dict",
        "spaces": {
            "at": {"type": "Box", "shape": 2},
            "gear": {"type": "Discrete", "n": 2, "start": 5},
            "others": {"type": "Sequence", "item": {"type": "Box", "shape": 2}},
        },
    },
    "action": {
        "type": "Dict",
        "spaces": {"dose": BOX, "valve": {"type": "Discrete", "n": 3, "start": -1}},
    },
    "action_mask": True,
}


@contextmanager
def device_of(loop, plan, tmp_path, **options):
    """Stands in for the replay service, which grants every claim."""

    async def follow():
        while True:
            stored = {s: n for block in bench.blocks for s, n in block.report.sessions.items()}
            granted = {c: stored.get(s, 0) for c, s in bench.batcher.uploads.claims.items()}
            leases = {0: Lease(id=1)}
            bench.batcher.follow(
                Assignment(epoch=1, leases=leases, slot_credit={0: 10**4}, granted=granted)
            )
            bench.service.tick()
            await asyncio.sleep(0.1)

    with benched(loop, plan) as bench:
        following = asyncio.run_coroutine_threadsafe(follow(), loop)
        with Simulator(
            bench.address, local=True, spool=tmp_path, timeout=300, **options
        ) as simulator:
            yield bench, simulator
        following.cancel()


def publish(bench, simulator, deviation=0.5):
    """Changes every weight, the normaliser's too, and ends any warm-up."""
    torch.manual_seed(bench.training.counters.version)
    for name, tensor in bench.training.policy.state_dict().items():
        if "deviation" in name or "epsilon" in name:
            tensor.uniform_(0.3, 0.6)
        else:
            tensor.normal_(0, deviation) if tensor.is_floating_point() else tensor.zero_()
    bench.training.counters.version += 1
    bench.training._publish()
    weights = bench.batcher.weights = bench.training.weights
    until(lambda: simulator._policy._link.policy.version == weights.version)


def test_rows_have_the_log_probabilities_that_the_learner_finds(service_loop, tmp_path):
    """With a recurrent state, a normaliser, masks and nested spaces, and new weights midway."""
    keys = {"network__lstm": 4, "normalize__observations": True, "env__max_items": 3}
    plan, rng = outside_plan(NESTED, **keys), np.random.default_rng(0)

    def seen():
        others = rng.normal(size=(rng.integers(4), 2))
        return {"at": rng.normal(size=2), "gear": rng.integers(5, 7), "others": others}

    with device_of(service_loop, plan, tmp_path) as (bench, simulator):
        graph = simulator._policy._link.policy.graph
        for _ in range(2):
            publish(bench, simulator)
            del bench.blocks[:]
            actions = [simulator.start(seen(), action_mask=[1, 0, 1])]
            actions += [simulator.step(seen(), 1, action_mask=[1, 0, 1]) for _ in range(14)]
            simulator.step(seen(), 1, terminated=True)
            simulator.start(seen())
            until(lambda: len(bench.blocks) == 4)
            segments, policy = bench.segments()[1:], bench.training.policy
            batch = to_batch(segments, plan, CPU)
            with torch.no_grad():
                features = policy.encode(batch.inputs)
                found = policy.log_prob_and_entropy(features, batch.inputs, batch.action)[0]
            steps = is_step(segments["flags"])
            assert steps.sum() >= 10
            stored = segments["log_prob"][steps]
            assert found.numpy().T[steps] == pytest.approx(stored, abs=1e-3)
            assert {action["valve"] for action in actions} <= {-1, 1}
            assert all(map(plan.spaces.env_action.contains, actions))
        assert simulator._policy._link.policy.graph is graph


@pytest.mark.parametrize(
    ("action", "keys"),
    [
        (BOX, {"algo__name": "sac"}),
        (BOX, {"algo__name": "td3", "algo__noise": "ornstein-uhlenbeck"}),
        (LONE["action"], {"algo__name": "dqn"}),
        ({"type": "Discrete", "n": 300}, {"algo__name": "impala"}),
    ],
    ids=["sac", "td3", "dqn", "many choices"],
)
def test_device_explores_as_an_actor_does(service_loop, tmp_path, action, keys):
    """At an episode's third step, during the warm-up and after it."""
    plan = outside_plan({**LONE, "action": action}, network__hidden=[8], **keys)
    seen, draws = np.float32([0.5, -1]), 300
    with device_of(service_loop, plan, tmp_path) as (bench, simulator):
        simulator._policy._spooler = None  # Only the actions matter here.
        for _ in range(2):
            acting = plan.acting()
            acting._policy.load_state_dict(bench.training.policy.state_dict())
            carry, batch = acting.empty_carry(3000), {"observation": np.tile(seen, (3000, 1))}
            for _ in range(3):
                outputs, carry = acting.explore(batch, carry, torch.zeros(3000).long())
            wanted, found = outputs["action"], []
            for _ in range(draws):
                simulator.start(seen)
                simulator.step(seen, 0)
                found.append(simulator.step(seen, 0))
            error = 6 * wanted.std(0) / draws**0.5
            assert (np.abs(np.mean(found, 0) - wanted.mean(0)) <= error).all()
            assert np.std(found, 0) == pytest.approx(wanted.std(0), rel=0.35)
            publish(bench, simulator, deviation=0.3)


def test_served_policy_with_stacked_frames_acts_as_it_does_over_the_network(service_loop):
    stack = {"id": "FrameStackObservation", "kwargs": {"stack_size": 3}}
    plan = plan_for("Match", env__wrappers=[stack], network__gru=4, normalize__observations=True)
    frames = np.random.default_rng(0).normal(size=(5, *plan.spaces.observation.shape))

    def actions(simulator):
        with simulator:
            return [simulator.start(frames[0]), *(simulator.step(seen, 0) for seen in frames[1:])]

    with benched(service_loop, plan) as bench:
        served = InferenceBatcher(plan)
        served.weights = bench.training.weights
        service_loop.call_soon_threadsafe(bench.service.open, served)
        local = actions(Simulator(bench.address, local=True, timeout=300))
        assert np.ravel(local) == pytest.approx(np.ravel(actions(Simulator(bench.address))), 1e-3)
        assert len(set(np.ravel(local))) > 1


class Counting:
    """A controller with a state."""

    def reset(self):
        self.calls = 0

    def __call__(self, observation):
        self.calls += 1
        return observation * self.calls / 4


CONTROLLER = f"{__file__}:Counting"


def test_residual_adds_to_the_controller_and_rows_hold_the_policys_part(service_loop, tmp_path):
    controller = {"id": CONTROLLER, "residual": 0.25}
    plan = outside_plan({**LONE, "action": BOX}, algo__name="td3", controller=controller)
    with device_of(service_loop, plan, tmp_path, controller=Counting) as (bench, simulator):
        with pytest.raises(InputError, match="Give it to Simulator as `controller`"):
            Simulator(bench.address, local=True, spool=tmp_path)
        publish(bench, simulator)
        actions = [simulator.start([1, -1]), simulator.step([1, -1], 0)]
        simulator.step([1, -1], 0, action_taken=[1, 0])
        simulator.step([1, -1], 0, truncated=True)
    rows = bench.rows()
    shown = rows["observation/controller_action"][:4]
    assert shown.tolist() == [[n / 4, -n / 4] for n in (1, 2, 3, 4)]
    # A quarter of the range of 4 is 1, at the policy's bound of 2.
    assert shown[0] + rows["action"][0] / 2 == pytest.approx(actions[0])
    assert (shown[1] + rows["action"][1] / 2).tolist() == [1, 0]


def test_controller_acts_until_the_first_update(service_loop, tmp_path):
    plan = outside_plan({**LONE, "action": BOX}, algo__name="ppo", controller=CONTROLLER)
    with device_of(service_loop, plan, tmp_path, controller=Counting) as (bench, simulator):
        actions = [simulator.start([1, 12]), simulator.step([1, -1], 0)]
        assert np.array(actions).tolist() == [[0.25, 2], [0.5, -0.5]]
        publish(bench, simulator)
        assert simulator.step([1, -1], 0).tolist() != [0.75, -0.75]
    assert bench.rows()["action"][:2].tolist() == [[0.25, 2], [0.5, -0.5]]


def test_bad_values_are_refused_at_once_and_never_spooled(service_loop, tmp_path):
    plan = outside_plan({**LONE, "action_mask": True}, constraints={"cost": 1})
    with device_of(service_loop, plan, tmp_path) as (bench, simulator):
        with pytest.raises(RunError, match="Call `start`"):
            simulator.step([0, 0], 0)
        simulator.start([0, 0])
        for observation, reward, options, message in [
            ([0, np.nan], 0, {}, r"observation\[1\] is nan"),
            ([0], 0, {}, r"observation has shape \[1\], but the space has \[2\]"),
            (["a", "b"], 0, {}, "must be numbers"),
            ([0, 0], np.inf, {}, "reward is inf"),
            ([0, 0], 0, {"action_taken": 3}, "whole number from 0 to 2"),
            ([0, 0], 0, {"action_mask": [1]}, "has 1 flags"),
            ([0, 0], 0, {"action_mask": [0, 0, 0]}, "allows no choice"),
        ]:
            with pytest.raises(InputError, match=message):
                simulator.step(observation, reward, **options)
        with pytest.raises(InputError, match="allows no choice"):
            simulator.step([0, 0], 0, info={"action_mask": np.zeros(3, np.int8)})
        simulator.step([0, 0], 7, terminated=True, info={"cost": 3})
    assert bench.returns() == [7]
    assert bench.rows()["info/cost"][:2].tolist() == [3, 0]
