"""Lets the agents of one Unity ML-Agents behaviour share a Repertory policy.

It runs in an environment of its own, with mlagents-envs and grpcio-tools, and needs nothing of
Repertory but acting.proto. docs/outside.md has the commands.
"""

import argparse
import json
import os
import queue
import sys
from pathlib import Path

import grpc
import numpy as np

PROTOS = Path(__file__).resolve().parent.parent / "proto"


def config_for(spec):
    actions = spec.action_spec
    if actions.continuous_size and actions.discrete_size:
        sys.exit("This behaviour has continuous and discrete actions. Keep one kind.")
    parts = {
        f"sensor{i}": {"type": "Box", "shape": list(map(int, sensor.shape))}
        for i, sensor in enumerate(spec.observation_specs)
    }
    spaces = {"observation": {"type": "Dict", "spaces": parts}}
    if size := actions.continuous_size:
        spaces["action"] = {"type": "Box", "shape": [size], "low": -1, "high": 1}
    else:
        sizes = list(map(int, actions.discrete_branches))
        spaces |= {"action": {"type": "MultiDiscrete", "n": sizes}, "action_mask": True}
    return {"env": {"id": "unity", "spaces": spaces}}


def bridge(env, behaviour, pb, stub, action_tuple):
    """Plays until the run has finished. Each agent is a copy, and all share one request."""
    requests, playing = queue.SimpleQueue(), set()
    token = os.environ.get("REPERTORY_TOKEN")
    metadata = [("authorization", f"Bearer {token}")] if token else []
    responses = stub.Act(iter(requests.get, None), wait_for_ready=True, metadata=metadata)
    is_continuous = env.behavior_specs[behaviour].action_spec.continuous_size > 0

    def step(batch, row, **flags):
        parts = {
            f"sensor{i}": pb.Tensor(data=sensor[row].astype("<f4").tobytes())
            for i, sensor in enumerate(batch.obs)
        }
        reward = 0 if flags.get("first") else float(batch.reward[row])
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
                kind = "continuous" if is_continuous else "discrete"
                env.set_actions(behaviour, action_tuple(**{kind: values}))
        env.step()


def main():
    from mlagents_envs.base_env import ActionTuple
    from mlagents_envs.environment import UnityEnvironment

    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("build", nargs="?", help="The game. Without it, press Play in the editor.")
    parser.add_argument("--address", default="127.0.0.1:50061")
    parser.add_argument("--behaviour", help="Default: the first.")
    parser.add_argument("--config", type=Path, help="Write a .json config for it, and stop.")
    given = parser.parse_args()
    env = UnityEnvironment(given.build)
    try:
        env.reset()
        behaviour = given.behaviour or next(iter(env.behavior_specs))
        if given.config:
            given.config.write_text(json.dumps(config_for(env.behavior_specs[behaviour]), indent=2))
            return
        # Not through the package `repertory`, which this environment lacks.
        sys.path.append(str(PROTOS / "repertory/v1"))
        pb, services = grpc.protos_and_services("acting.proto")
        with grpc.insecure_channel(given.address) as channel:
            bridge(env, behaviour, pb, services.ActingServiceStub(channel), ActionTuple)
    finally:
        env.close()


if __name__ == "__main__":
    main()
