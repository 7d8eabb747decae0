"""Several shards, and several learners, and actors that join from elsewhere."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from repertory.client import Replay
from repertory.errors import InputError
from repertory.runs.folder import RunFolder
from repertory.transport.client_auth import ClientAuth
from repertory_learner.group import LearnerGroup
from tests.builders import TOYS, plan_for
from tests.end_to_end.commands import PPO, TD3, flags, get, lines, repertory, status_when, summary
from tests.learner.halves import trained
from tests.ports import free_address, free_port
from tests.waiting import until

ROOT = Path(__file__).parents[2]


def torchrun(start, *arguments):
    port = free_port()
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}", "-m"]
    return start("torchrun", *options, *arguments, GLOO_SOCKET_IFNAME="lo")


def test_two_learners_keep_identical_weights_and_match_one_on_the_same_batch(
    start, tmp_path, monkeypatch
):
    monkeypatch.chdir(ROOT)
    group = torchrun(start, "tests.learner.halves", tmp_path)
    alone = trained(LearnerGroup())
    group.finish()
    first, second = (safetensors.numpy.load_file(tmp_path / rank) for rank in "01")
    np.testing.assert_equal(first, second)
    for name, values in alone.items():
        np.testing.assert_allclose(first[name], values, rtol=1e-3, atol=1e-4, err_msg=name)


def test_two_learners_train_over_two_shards_through_a_stop_and_a_lost_shard(start, out, redis_url):
    addresses = [free_address(), free_address()]
    shards = [start("repertory-replay", "--redis", redis_url, "--listen", a) for a in addresses]
    actors = [start("repertory-actor", "--replay", a, "--until-done") for a in addresses]
    keys = TD3 | {"replay": {"shards": 2, "prioritized": True}, "steps": 10**9}
    keys |= {"evaluation": {"every": 500, "roll_back": 0}, "algo.updates_per_step": 0.25}
    both = ",".join(addresses)
    learner = ["repertory_learner", *flags("Match", keys), "--replay", both, "--out", out]

    group = torchrun(start, *learner)
    before = status_when(both, lambda status: status.progress.updates)
    assert [list(actor.slots) for actor in before.actors] == [[0, 1]] * 2
    shards[1].process.kill()
    start("repertory-replay", "--redis", redis_url, "--listen", addresses[1])
    status_when(both, lambda s: s.epoch.number > 1 and all(t.inserted_blocks > 4 for t in s.tables))
    group.process.terminate()
    group.process.wait(600)
    assert summary(out)["status"] == "interrupted", group.output

    stopped_at, rest = summary(out)["env_steps"], ["--resume", "--set=target_return=4.5"]
    torchrun(start, "repertory_learner", *learner[-4:], *rest).finish()
    assert (summary(out)["reason"], summary(out)["env_steps"] > stopped_at) == (
        "target_return",
        True,
    )
    for actor in actors:
        actor.finish()


@pytest.mark.parametrize("actors", [1, 2])
def test_launcher_gives_each_shard_its_own_streams(out, tmp_path, actors):
    keys = PPO | {"replay.shards": 2, "env.kwargs.log": str(log := tmp_path / "log")}
    keys |= {"target_return": 5, "evaluation.every": 500}
    repertory("train", *flags("Logged", keys), "--actors", actors, "--out", out)
    assert summary(out)["reason"] == "target_return"
    made = [tuple(map(int, line.split())) for line in log.read_text().splitlines()[1:]]
    homes = dict(sorted(pair for pair in made if pair[0] < 4))
    assert (homes[0], homes[2]) == (homes[1], homes[3])
    assert len(set(homes.values())) == actors
    counted = sum(episode["length"] for episode in lines(out / "episodes.jsonl"))
    assert 0 <= summary(out)["env_steps"] - counted < 4 * 5


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"replay__shards": 3}, "must divide collect.streams"),
        ({"replay__shards": 2, "lockstep": True}, "must be 1 in lockstep"),
        ({"replay__shards": 2, "algo": {"name": "td3", "batch_size": 5}}, "share equally"),
        ({"replay": {"shards": 2, "rows": 100}}, "For each of the 2 shards: replay.rows is 50"),
    ],
)
def test_shards_that_cannot_share_the_run_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        plan_for("Match", **keys)


def test_actor_with_other_code_is_turned_away(start, out, redis_url, tmp_path):
    (code := tmp_path / "mine.py").write_text(TOYS.read_text())
    address, probes = free_address(), free_address()
    (config := tmp_path / "run.yaml").write_text("env: mine.py:Match\nsteps: 1e3\n")
    start("repertory-replay", "--redis", redis_url, "--listen", address)
    command = ["repertory-learner", config, "--replay", address, "--out", out, "--resume"]
    learner = start(*command, REPERTORY_METRICS=probes)
    status_when(address, lambda status: status.HasField("epoch"))
    assert get(f"http://{probes}/healthz") == get(f"http://{probes}/readyz") == b"ok\n"

    code.write_text(TOYS.read_text().replace("scale=1.0", "scale=2.0"))
    assert "mine.py differs" in start("repertory-actor", "--replay", address).finish(2)
    code.write_bytes(TOYS.read_bytes().replace(b"\n", b"\r\n"))
    start("repertory-actor", "--replay", address).finish()
    learner.finish()
    assert "has finished" in start(*command).finish()


def test_group_whose_learner_dies_asks_to_be_restarted_and_then_goes_on(start, out, redis_url):
    addresses = [free_address(), free_address()]
    for address in addresses:
        start("repertory-replay", "--redis", redis_url, "--listen", address)
    actor = start("repertory-actor", "--replay", both := ",".join(addresses), "--until-done")
    keys = PPO | {"replay.shards": 2, "steps": 10**9, "checkpoint_seconds": 0.1}
    command = ["repertory-learners", 2, *flags("Match", keys), "--replay", both, "--out", out]
    group = start(*command, GLOO_SOCKET_IFNAME="lo")
    until((out / "checkpoints/previous.safetensors").exists)
    learners = [c for c in group.process.children() if "repertory_learner" in c.cmdline()]
    _, second = sorted(learners, key=lambda learner: (learner.create_time(), learner.pid))
    second.kill()
    group.finish(75)

    rest = ["--resume", "--set=target_return=4.5", "--set=evaluation.every=500"]
    start(*command[:2], *command[-4:], *rest, GLOO_SOCKET_IFNAME="lo").finish()
    actor.finish()
    assert summary(out)["reason"] == "target_return"


def test_actor_joins_through_the_folder_and_one_command_serves_every_start(start, out):
    actor = start("repertory-actor", "--join", out, "--until-done")
    keys = PPO | {"seconds": 600, "algo.learning_rate": "1e-2"}
    train = ["train", *flags("Match", keys), "--out", out, "--resume", "--host=127.0.0.1"]
    first = start("repertory", *train, "--actors=1")
    token = until(lambda: RunFolder(out).token)
    assert (out / ".token").stat().st_mode & 0o777 == 0o600
    status_when(out, lambda s: len(s.actors) == 2 and s.progress.updates, ClientAuth(token))
    with pytest.raises(InputError, match="token is missing or wrong"):
        status_when(out, bool, ClientAuth(token[::-1]))
    with Replay(out) as replay:
        replay.stop()
    first.finish(3)
    actor.finish()
    assert RunFolder(out).token is None

    repertory(*train, "--steps", total := summary(out)["env_steps"] + 200)
    assert "To train it further" in repertory(*train, "--steps", total).stdout
    assert summary(out)["reason"] == "steps"
