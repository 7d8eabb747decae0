"""Steps a second with the same network, batch and updates per step."""

import statistics

from benchmarks.common import SEEDS, scratch, training_lines
from benchmarks.results import remembered
from benchmarks.systems import PEERS, SETTINGS, Failure, Mark, rate
from benchmarks.tables import header, listed, row

SECONDS = 60
CASES = {
    "lunarlander-ppo": ("PPO, LunarLander", ["sb3", "rllib"]),
    "pendulum-td3": ("TD3, Pendulum", ["sb3"]),
    "lunarlander-dqn": ("DQN, LunarLander", ["sb3", "rllib"]),
    "lunarlander-appo": ("Asynchronous PPO, LunarLander", ["sample_factory"]),
}


def ours(settings, seed):
    after_update = {}
    for line in training_lines(None, seed, settings, SECONDS):
        if line["updates"]:
            after_update.setdefault(line["updates"], Mark(line["wall_seconds"], line["env_steps"]))
    return rate(list(after_update.values()))


def theirs(peer, env, settings, seed):
    """The rate and the threads, or what failed."""

    def measure(threads):
        with scratch() as folder:
            marks = list(peer.train(folder, env, settings, seed, threads, seconds=SECONDS))
        if len(marks) < 2:
            raise Failure(f"it made fewer than two updates in {SECONDS} seconds")
        return rate(marks), threads

    try:
        threads = peer.threads(env, settings, with_start=False)
        return remembered(measure, threads, key=[peer.name, "rate", env, settings, seed])
    except Failure as failure:
        return failure


def run():
    header("Settings", "Repertory", "Peer", "Its threads", "Its rate", "Ratio of medians")
    for case, (title, names) in CASES.items():
        given, rates = SETTINGS[case], []
        runs = {peer: [] for peer in PEERS if peer.name in names}
        for seed in SEEDS:  # In turn, since a machine's speed drifts.
            rates.append(remembered(ours, given["repertory"], seed, key=["repertory", "rate"]))
            for peer, results in runs.items():
                results.append(theirs(peer, given["repertory"]["env"], given[peer.name], seed))
        for peer, results in runs.items():
            cells = [title, listed(rates, ",.0f", "; "), peer.title]
            if failures := [result for result in results if isinstance(result, Failure)]:
                row(*cells, "", f"Failed: {failures[0]}", "")
                continue
            their_rates, threads = zip(*results, strict=True)
            ratio = statistics.median(rates) / statistics.median(their_rates)
            row(*cells, threads[0], listed(their_rates, ",.0f", "; "), f"{ratio:.2f}×")
