"""Lets the agents of one Unity ML-Agents behaviour share a Repertory policy.

It runs on Python 3.10, with mlagents-envs 1.1.0 and grpcio-tools, and needs nothing of Repertory
but acting.proto. docs/deploying.md has the commands.
"""

import argparse
import json
import os
import queue
import sys
from pathlib import Path

import grpc
import numpy as np
from mlagents_envs.base_env import ActionTuple
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel

PROTOS = Path(__file__).resolve().parent.parent / "proto"
TRAINING_TIME_SCALE = 20  # That of Unity's own trainer.
MOST_STEPS_TO_APPEAR = 1000


def are_pixels(values):
    """A camera's are bytes over 255, or for grey the mean of three of those."""
    thirds = values * 3 * 255
    return values.min() >= 0 and values.max() <= 1 and np.abs(thirds - thirds.round()).max() < 1e-3


def sensor_space(values):
    """From what the sensor shows some agents, [agents, ...]."""
    is_camera = values.ndim == 4 and are_pixels(values)
    return {"type": "Box", "shape": values.shape[1:], "dtype": "uint8" if is_camera else "float32"}


def config_for(env, behaviour):
    actions = env.behavior_specs[behaviour].action_spec
    if actions.continuous_size and actions.discrete_size:
        sys.exit("This behaviour has continuous and discrete actions. Keep one kind.")
    seen = max(env.get_steps(behaviour), key=len).obs
    parts = {f"sensor{i}": sensor_space(values) for i, values in enumerate(seen)}
    spaces = {"observation": {"type": "Dict", "spaces": parts}}
    if size := actions.continuous_size:
        spaces["action"] = {"type": "Box", "shape": [size], "low": -1, "high": 1}
    else:
        sizes = list(map(int, actions.discrete_branches))
        spaces |= {"action": {"type": "MultiDiscrete", "n": sizes}, "action_mask": True}
    return {"env": {"id": "unity", "spaces": spaces}}


def encoded(name, values, dtype):
    """In the dtype that the run's config gives the sensor."""
    if dtype != "uint8":
        return values.astype(dtype or "float32").tobytes()
    if not are_pixels(values):
        sys.exit(f"{name} is no camera after all. Set its dtype to float32, and start a new run.")
    return np.rint(values * 255).astype(np.uint8).tobytes()


def bridge(env, engine, behaviour, time_scale, pb, stub):
    """Plays until the run has finished. Each agent is a copy, and all share one request."""
    token = os.environ.get("REPERTORY_TOKEN")
    options = {"metadata": [("authorization", f"Bearer {token}")] if token else []}
    described = stub.Describe(pb.DescribeRequest(), wait_for_ready=True, **options)
    dtypes = {part.name: part.dtype for part in described.agents[0].observation}
    if described.is_training or time_scale:
        # Frames are drawn as fast as can be, and each stands for the same time.
        engine.set_configuration_parameters(
            time_scale=time_scale or TRAINING_TIME_SCALE,
            target_frame_rate=-1,
            capture_frame_rate=60 if described.is_training else 0,
        )
    requests, playing = queue.SimpleQueue(), set()
    responses = stub.Act(iter(requests.get, None), **options)
    kind = "continuous" if env.behavior_specs[behaviour].action_spec.continuous_size else "discrete"

    def step(batch, row, **flags):
        sensors = {f"sensor{i}": values[row] for i, values in enumerate(batch.obs)}
        parts = {n: pb.Tensor(data=encoded(n, x, dtypes.get(n))) for n, x in sensors.items()}
        reward = 0 if flags.get("first") else float(batch.reward[row] + batch.group_reward[row])
        return pb.Step(copy=int(batch.agent_id[row]), parts=parts, reward=reward, **flags)

    while True:
        deciding, ended = env.get_steps(behaviour)
        steps = []
        for row, agent in enumerate(ended.agent_id):
            if agent in playing:
                playing.remove(agent)
                is_cut = bool(ended.interrupted[row])
                steps.append(step(ended, row, terminated=not is_cut, truncated=is_cut))
        for row, agent in enumerate(deciding.agent_id):
            steps.append(step(deciding, row, first=agent not in playing))
            playing.add(agent)
            for ruled_out in deciding.action_mask or ():
                steps[-1].action_mask.extend((~ruled_out[row]).tolist())
        if steps:
            requests.put(pb.ActRequest(steps=steps))
            if (response := next(responses, None)) is None:
                return
            if response.actions:
                values = np.array([list(action.values) for action in response.actions])
                env.set_actions(behaviour, ActionTuple(**{kind: values}))
        env.step()


def find_behaviour(env, wanted):
    """Unity tells of a behaviour only once one of its agents has asked for a decision."""
    for _ in range(MOST_STEPS_TO_APPEAR):
        for name in env.behavior_specs:
            if wanted in (None, name, name.partition("?team=")[0]):
                return name
        env.step()
    sys.exit(f"The game has no behaviour {wanted or 'at all'}. It has {list(env.behavior_specs)}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("build", nargs="?", help="The game. Without it, press Play in the editor.")
    parser.add_argument("--address", default="127.0.0.1:50061")
    parser.add_argument("--behaviour", help="Default: the first.")
    parser.add_argument("--config", type=Path, help="Write a .json config for it, and stop.")
    parser.add_argument("--time-scale", type=float, help="Default: 20 in training, and else 1.")
    parser.add_argument("--no-graphics", action="store_true", help="For a game without cameras.")
    parser.add_argument("--port", type=int, help="Where the game calls. Each game needs its own.")
    given, engine = parser.parse_args(), EngineConfigurationChannel()
    env = UnityEnvironment(
        given.build, base_port=given.port, no_graphics=given.no_graphics, side_channels=[engine]
    )
    try:
        env.reset()
        behaviour = find_behaviour(env, given.behaviour)
        if given.config:
            given.config.write_text(json.dumps(config_for(env, behaviour), indent=2))
            return
        # Not through the package `repertory`, which this environment lacks.
        sys.path.append(str(PROTOS / "repertory/v1"))
        pb, services = grpc.protos_and_services("acting.proto")
        with grpc.insecure_channel(given.address) as channel:
            bridge(
                env, engine, behaviour, given.time_scale, pb, services.ActingServiceStub(channel)
            )
    except grpc.RpcError as error:
        sys.exit(f"{given.address}: {error.details()}")
    finally:
        env.close()


if __name__ == "__main__":
    main()
