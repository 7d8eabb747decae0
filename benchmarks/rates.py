"""Steps a second with the same network, batch and updates per step."""

import statistics
import subprocess

from benchmarks.common import SEEDS, json_lines, scratch, train_command
from benchmarks.results import remembered
from benchmarks.systems import PEERS, SETTINGS, Failure, Mark, rate
from benchmarks.tables import header, listed, row
from benchmarks.time_to_score import TASKS

SECONDS = 60
CASES = {
    "lunarlander-ppo": ("PPO, LunarLander", ["sb3", "rllib"]),
    "pendulum-td3": ("TD3, Pendulum", ["sb3"]),
    "lunarlander-dqn": ("DQN, LunarLander", ["sb3", "rllib"]),
    "lunarlander-appo": ("Asynchronous PPO, LunarLander", ["sample_factory"]),
}


def ours(settings, seed):
    """The rate, and the share of its time that the learner waited."""
    # The peers do not evaluate while they train either.
    timed = {**settings, "seconds": SECONDS, "log_seconds": 0.1, "evaluation.episodes": 0}
    with scratch() as out:
        subprocess.run(train_command(None, out, seed, timed), check=True, stdout=subprocess.DEVNULL)
        lines = [line for line in json_lines(out / "metrics.jsonl") if line["kind"] == "training"]
    after_update = {}
    for line in lines:
        if line["updates"]:
            after_update.setdefault(line["updates"], Mark(line["wall_seconds"], line["env_steps"]))
    return rate(list(after_update.values())), lines[-1]["waiting_share"]


def theirs(peer, case):
    """The rate for each seed, and the threads."""
    env, settings = SETTINGS[case]["repertory"]["env"], SETTINGS[case][peer.name]
    threads = peer.threads(env, settings, with_start=False)
    every = TASKS[case].every if case in TASKS else 0  # So that the time to score shares the run.
    runs = [peer.recording(env, settings, seed, threads, every, SECONDS) for seed in SEEDS]
    if min(map(len, runs)) < 2:
        raise Failure(f"it made fewer than two updates in {SECONDS} seconds")
    return list(map(rate, runs)), threads


def run():
    header("Settings", "Repertory", "Its learner waits", "Peer", "Threads", "Its rate", "Ratio")
    for case, (title, names) in CASES.items():
        settings = SETTINGS[case]["repertory"]
        runs = [remembered(ours, settings, seed, key=["repertory", "rate"]) for seed in SEEDS]
        rates, waits = zip(*runs, strict=True)
        cells = [title, listed(rates, ",.0f", "; "), f"{statistics.median(waits):.1%}"]
        for peer in (peer for peer in PEERS if peer.name in names):
            try:
                their_rates, threads = theirs(peer, case)
            except Failure as failure:
                row(*cells, peer.title, "", f"Failed: {failure}", "")
                continue
            ratio = statistics.median(rates) / statistics.median(their_rates)
            row(*cells, peer.title, threads, listed(their_rates, ",.0f", "; "), f"{ratio:.2f}×")
