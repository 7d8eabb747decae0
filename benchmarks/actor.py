"""A real actor's steps per CPU-second, against those of the environment alone."""

import queue
import statistics
import time
from contextlib import closing

import gymnasium
import numpy as np

from benchmarks.common import BIN, SEEDS, cpu_seconds, redis_server, replay_service, running
from benchmarks.tables import header, listed, row
from repertory.agent.acting import snapshot
from repertory.config.draft import Draft
from repertory.envs.make.zoo import find_game
from repertory.planning.preflight import prepare
from repertory.transport.rpc import Client
from repertory.transport.weights import Weights
from repertory.v1 import replay_pb2 as pb
from repertory_learner.modes.publisher import Publisher

SECONDS = 5
CASES = {
    "LunarLander-v3": {},
    "BipedalWalker-v3": {},
    "mpe/simple_spread-v4": {},
    "ALE/Pong-v5": {
        "network": {"cnn": [], "hidden": []},
        "collect": {"streams": 8, "block_length": 32},
    },
}


def bare(plan, seed):
    """One copy in a plain loop, or ALE's native vector environment. Actions are drawn before."""
    name, rng = plan.config.env.id, np.random.default_rng(seed)
    width = plan.config.collect.streams if name.startswith("ALE/") else None
    env = gymnasium.make_vec(name, width, num_threads=1) if width else gymnasium.make(name)
    env.action_space.seed(seed)
    actions = [env.action_space.sample() for _ in range(1000)]
    env.reset(seed=seed)
    steps, started = 0, time.process_time()
    while time.process_time() - started < SECONDS:
        for index in rng.integers(len(actions), size=100).tolist():
            _, _, terminated, truncated, _ = env.step(actions[index])
            if not width and (terminated or truncated):
                env.reset()
        steps += 100 * (width or 1)
    return steps / (time.process_time() - started)


def bare_game(plan, seed):
    env = find_game(plan.config.env.id)()
    actions = [{a: env.action_space(a).sample() for a in env.possible_agents} for _ in range(100)]
    env.reset(seed=seed)
    steps, started = 0, time.process_time()
    while time.process_time() - started < SECONDS:
        for action in actions:
            env.step(action)
            if not env.agents:
                env.reset()
        steps += len(actions)
    return steps / (time.process_time() - started)


def nudged(state):
    """A tensor that has not changed would be neither sent nor loaded."""
    return state | {name: np.asarray(x + 1e-6) for name, x in state.items() if x.dtype.kind == "f"}


def actor(plan):
    """With an untrained policy, and a learner that only acknowledges and publishes."""
    state = snapshot(plan.policy())
    weights = Weights.of(state)
    with (
        redis_server(persist=False) as (_, url),
        replay_service(url) as (_, address),
        running(BIN / "repertory-actor", "--replay", address) as process,
        closing(Client(address)) as client,
    ):
        parts = b"".join(weights.digests)
        opening = pb.OpenRunRequest(spec=plan.spec("run"), epoch=1, weights_parts=parts)
        opened = client.stub.OpenRun(opening, wait_for_ready=True, timeout=60)
        publisher = Publisher(weights, opened.held_parts, bounds_lag=plan.layout.is_queue)
        outbox = queue.SimpleQueue()
        outbox.put(pb.LearnRequest(epoch={"run_id": "run", "number": 1}))
        requests = publisher.with_pieces(iter(outbox.get, None), outbox.put)
        steps, started = 0, None
        for version, response in enumerate(client.stub.Learn(requests), 1):
            state = nudged(state)
            publisher.newest = Weights.of(state, version)
            outbox.put(pb.LearnRequest(acknowledge=True))
            if started is None:
                started = cpu_seconds(process)
                continue
            steps += sum(report.steps for report in response.fetch.reports)
            if (used := cpu_seconds(process) - started) > SECONDS:
                outbox.put(None)
                return steps / used
    raise AssertionError("The service ended the call.")


def run():
    header("Environment", "Actor", "Bare", "Ratio of medians")
    for name, settings in CASES.items():
        ours, theirs = [], []
        for seed in SEEDS:
            draft = Draft()
            draft.update({"env": name, "seed": seed, **settings}, "benchmark")
            plan = prepare(draft).plan
            ours.append(actor(plan))
            theirs.append((bare_game if len(plan.spaces.names) > 1 else bare)(plan, seed))
        ratio = statistics.median(ours) / statistics.median(theirs)
        row(name, listed(ours, ".0f"), listed(theirs, ".0f"), f"{ratio:.0%}")
