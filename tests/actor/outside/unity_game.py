"""Stands in for a Unity build: the game's side of ML-Agents' protocol, on Python 3.10.

Agent 4's episodes last three steps, and terminate or are cut off by turns. Agent 9's never ends.
Each step pays an agent 1, and its group 10. What the game was sent goes to the file that is named.
"""

import io
import json
import struct
import sys
from pathlib import Path

import grpc
import numpy as np
from mlagents_envs.communicator_objects.observation_pb2 import PNG
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
from mlagents_envs.communicator_objects.unity_to_external_pb2_grpc import UnityToExternalProtoStub
from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel
from PIL import Image

BEHAVIOUR = "Walk?team=0"
PICTURE = np.arange(256, dtype=np.uint8).reshape(16, 16, 1).repeat(3, axis=2)


def message():
    return UnityMessageProto(header={"status": 200})


def show(agents, number, age, **ending):
    agent = agents.add(id=number, reward=age > 0, group_id=1, group_reward=10 * (age > 0), **ending)
    agent.action_mask.extend([True, True, False])  # Unity marks what is ruled out.
    agent.observations.add(shape=[1], float_data={"data": [age]})
    Image.fromarray(PICTURE).save(png := io.BytesIO(), "PNG")
    agent.observations.add(shape=[3, 16, 16], compression_type=PNG, compressed_data=png.getvalue())
    agent.observations.add(shape=[1, 2, 2], float_data={"data": [0, 0.123456, 1, 1]})


def state(time):
    """Its agents appear only at time 0, one step after the reset."""
    sent = message()
    if time == 0:
        brain = sent.unity_output.rl_initialization_output.brain_parameters.add()
        brain.brain_name, brain.action_spec.num_discrete_actions = BEHAVIOUR, 1
        brain.action_spec.discrete_branch_sizes.append(3)
    if time >= 0:
        agents = sent.unity_output.rl_output.agentInfos[BEHAVIOUR].value
        show(agents, 9, time)
        if time and time % 3 == 0:
            show(agents, 4, 3, done=True, max_step_reached=time % 2 == 0)
        show(agents, 4, time % 3)
    return sent


def engine_settings(data):
    """Each message is a channel's id, a length, a setting's number and its value."""
    while data:
        (size,) = struct.unpack_from("<i", data, 16)
        if data[:16] == EngineConfigurationChannel().channel_id.bytes_le:
            kind = EngineConfigurationChannel.ConfigurationType(*struct.unpack_from("<i", data, 20))
            yield (
                kind.name,
                *struct.unpack_from("<f" if kind.name == "TIME_SCALE" else "<i", data, 24),
            )
        data = data[20 + size :]


def main():
    port, received = sys.argv[sys.argv.index("--mlagents-port") + 1], {"actions": [], "engine": {}}
    exchange = UnityToExternalProtoStub(grpc.insecure_channel(f"127.0.0.1:{port}")).Exchange
    hello = message()
    hello.unity_output.rl_initialization_output.communication_version = "1.5.0"
    hello.unity_output.rl_initialization_output.capabilities.baseRLCapabilities = True
    exchange(hello, wait_for_ready=True)
    try:
        reply, time = exchange(message()), -1
        while reply.header.status == 200:
            given = reply.unity_input.rl_input
            received["engine"].update(engine_settings(given.side_channel))
            received["actions"] += [
                action.discrete_actions[0] for action in given.agent_actions[BEHAVIOUR].value
            ]
            reply, time = exchange(state(time)), time + 1
    except grpc.RpcError:  # The trainer may hang up before its goodbye has arrived.
        pass
    Path(sys.argv[1]).write_text(json.dumps(received))


if __name__ == "__main__":
    main()
