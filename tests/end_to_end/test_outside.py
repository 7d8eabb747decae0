"""Programs that know only the protos, and the clients, against real runs."""

import json
import threading
from pathlib import Path

import numpy as np
import pytest

from repertory import load
from repertory.client import Replay, Simulator
from repertory.experience.rows import is_step
from repertory.runs.checkpoint import Checkpoint
from tests.end_to_end.commands import TD3, flags, repertory, status_when, summary
from tests.ports import free_address
from tests.programs import output, program, require
from tests.waiting import until

NODE = Path(__file__).parents[2] / "examples/node"


def output_of(name, *arguments):
    return output(program(name), *arguments, timeout=600)


def test_node_simulator_trains_to_its_optimum_and_grpcurl_works_through_reflection(out, start):
    require((NODE / "node_modules").exists(), "examples/node/node_modules")
    address = free_address()
    run = start("repertory", "train", NODE / "maze.yaml", "--out", out, "--listen", address)
    status_when(out, lambda status: status.actors and status.HasField("epoch"))
    replay = (out / "address").read_text().strip()
    signed = ["-plaintext", "-H", f"authorization: Bearer {(out / '.token').read_text()}"]
    status = output_of("grpcurl", *signed, replay, "repertory.v1.ReplayService/GetStatus")
    assert json.loads(status)["slots"] == 1
    output_of("node", NODE / "simulator.js", address)
    assert "repertory serve" in run.finish()
    assert summary(out)["reason"] == "target_return"
    assert "repertory serve" in repertory("evaluate", out, status=2).stderr

    start("repertory", "serve", out, "--listen", address)
    assert output_of("node", NODE / "simulator.js", address, 200).endswith("episodes: -4\n")
    assert "repertory.v1.ActingService" in output_of("grpcurl", "-plaintext", address, "list")
    step = json.dumps({"steps": [{"first": True, "observation": {"values": [2, 1, 2, 2]}}]})
    answer = output_of(
        "grpcurl", "-plaintext", "-d", step, address, "repertory.v1.ActingService/Act"
    )
    assert json.loads(answer)["actions"] == [{"values": [2]}]


def test_python_simulators_train_an_off_policy_algorithm(out, start):
    box = {"type": "Box", "shape": 1, "low": -1, "high": 1}
    config = {"env": {"spaces": {"observation": box, "action": box}}, **TD3, "steps": 1500}
    Path("run.json").write_text(json.dumps(config))
    address = free_address()
    run = start("repertory", "train", "run.json", "--out", out, "--listen", address)

    def play(seed):
        rng = np.random.default_rng(seed)
        with Simulator(address) as simulator:
            while (action := simulator.start(seen := rng.uniform(-1, 1, 1))) is not None:
                simulator.step(seen, -abs(action[0] - seen[0] / 2), terminated=True)

    players = [threading.Thread(target=play, args=[seed]) for seed in range(3)]
    for player in players:
        player.start()
    run.finish()
    for player in players:
        player.join()
    policy = load(out, checkpoint="latest")
    assert [policy.act([x])[0] for x in (-0.8, 0.8)] == pytest.approx([-0.4, 0.4], abs=0.25)


def test_live_run_is_followed_sampled_dumped_saved_and_stopped(out, start):
    keys = {**TD3, "steps": 10**9, "checkpoint_seconds": 10**6, "replay.shards": 2}
    run = start("repertory", "train", *flags("Match", keys), "--out", out)
    status_when(out, lambda status: status.progress.updates)
    start("repertory", "serve", out, "--listen", address := free_address())
    with Replay(out) as replay, Simulator(address) as simulator:
        seen = replay.table().sample(5)["observation"]
        assert seen.shape[:2] == (5, 2)
        first = simulator.start(seen[0, 0])
        until(lambda: (simulator.start(seen[0, 0]) != first).any())

        latest = out / "checkpoints/latest.safetensors"
        assert not latest.exists()
        assert replay.save() == (saved := Checkpoint.load(latest)).counters["env_steps"]
        version, tensors = replay.weights()
        assert version >= saved.counters["version"]
        assert tensors.keys() == saved.parts["policy"].keys()
        repertory("dump", out, "--to", "live.npz")
        replay.stop()
        run.finish(3)
        best = load(out).act(seen[0, 0])
        until(lambda: (simulator.start(seen[0, 0]) == best).all())
    assert summary(out)["reason"] == "stopped"

    repertory("dump", out, "--to", "all.npz")
    live, whole = np.load("live.npz"), np.load("all.npz")
    steps = is_step(whole["flags"][:, slice(*whole["new_rows"])]).sum()
    assert summary(out)["env_steps"] == steps
    assert {rows.tobytes() for rows in live["action"]} <= {r.tobytes() for r in whole["action"]}
    summary_steps = summary(out)["env_steps"]
    resumed = start("repertory", "resume", out)
    status_when(out, lambda status: status.progress.env_steps > summary_steps)
    resumed.process.terminate()
    resumed.finish(130)


def test_listening_beyond_loopback_needs_a_token(out):
    result = repertory("train", NODE / "maze.yaml", "--listen", "0.0.0.0:0", "--out", out, status=2)
    assert "Set REPERTORY_CLIENT_TOKEN" in result.stderr
    assert not out.exists()
