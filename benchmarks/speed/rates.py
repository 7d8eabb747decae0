"""Steps a second in real runs, in which all services share the cores and nothing is evaluated.

Against a peer, both get the same networks, batches and updates for each step, in float32. The two
systems run in turn for each seed, and a ratio is that of their medians. A rate is taken over ten
seconds or three updates, whichever is longer, after the updates that compile. A peer runs the first
seed on one thread and on all, and keeps the faster.
"""

from functools import partial
from statistics import median
from typing import NamedTuple

from benchmarks.rows import Result, Row
from benchmarks.speed.limit import machine_rate, step_operations
from benchmarks.speed.runs import our_rate, their_rate
from benchmarks.systems import PEERS, SB3, SBX, SETTINGS, Failure, Peer
from benchmarks.tables import listed
from repertory.system.machine import usable_cores

EQUAL = {"defaults": "classic", "precision": "float32", "compile": True}
DEFAULT_SAC = {"env": "HalfCheetah-v5", "algo": {"name": "sac"}}
OLD = "88ac76c"
SETTLING_SECONDS = 3
"""Compiling disturbs our first trial of threads, and the second is over by then."""


class Case(NamedTuple):
    name: str
    """In peers/settings.yaml."""
    peer: Peer
    product: tuple[int, int, int]
    """The rows, depth and columns of its largest product of matrices."""
    settling_seconds: float = SETTLING_SECONDS

    @property
    def settings(self):
        return SETTINGS[self.name]["repertory"] | EQUAL


SAC = Case("halfcheetah-sac", SBX, (256, 256, 256))
TD3 = Case("halfcheetah-td3", SBX, (256, 256, 256))
PPO = Case("halfcheetah-ppo", SBX, (64, 64, 64), settling_seconds=15)  # A second actor joins.
PONG = Case("pong-ppo", SB3, (256, 3136, 512))


def peer_rate(name, env, settings, seed, threads):
    peer = next(peer for peer in PEERS if peer.name == name)
    return their_rate(peer, env, settings, seed, threads)


def limit_of(trials, settings, product):
    """In steps a second, and in words."""
    operations = trials.once(step_operations, settings)
    speed = median(trials.once(machine_rate, product, seed) for seed in trials.seeds)
    limit = speed / operations
    return limit, f"{limit:,.0f} ({operations / 1e6:,.1f} MFLOP at {speed / 1e9:.0f} GFLOP/s)"


def compared(trials, settings, product, title, theirs, least, settling=SETTLING_SECONDS):
    """`theirs` gives the other system's rate for a seed."""
    ours = partial(trials.once, our_rate, settings)
    try:
        pairs = [(ours(seed, settling), theirs(seed)) for seed in trials.seeds]
    except Failure as failure:
        return Result(f"Failed: {failure}", is_met=False)
    our_rates, their_rates = zip(*pairs, strict=True)
    ratio = median(our_rates) / median(their_rates)
    limit, words = limit_of(trials, settings, product)
    rates = (
        f"{listed(our_rates, ',.0f', '; ')}, against {title}'s {listed(their_rates, ',.0f', '; ')}"
    )
    share = f"{median(our_rates) / limit:.0%} of the limit, {words}"
    return Result(f"**{ratio:.2f}×**: {rates}. {share}", ratio >= least)


def against_peer(case, least, trials):
    peer = case.peer
    run = partial(
        trials.once, peer_rate, peer.name, case.settings["env"], SETTINGS[case.name][peer.name]
    )

    def theirs(seed):
        return run(seed, max(sorted({1, usable_cores()}), key=partial(run, trials.seeds[0])))

    return compared(
        trials, case.settings, case.product, peer.title, theirs, least, case.settling_seconds
    )


def against_old_commit(trials):
    """`compile: true` only makes the default's compiling start at once."""
    settings = DEFAULT_SAC | {"compile": True}

    def theirs(seed):
        return trials.once(our_rate, settings, seed, SETTLING_SECONDS, OLD)

    return compared(trials, settings, (128, 256, 256), OLD, theirs, 1.3)


def share_of_limit(trials):
    rates = [
        trials.once(our_rate, SAC.settings, seed, SAC.settling_seconds) for seed in trials.seeds
    ]
    limit, words = limit_of(trials, SAC.settings, SAC.product)
    share = median(rates) / limit
    return Result(f"**{share:.0%}**: {listed(rates, ',.0f', '; ')}, of {words}", share >= 0.7)


def _peer_row(name, title, case, least):
    title = f"{title}, against {case.peer.title}"
    return Row(name, title, f"{least}×", partial(against_peer, case, least))


ROWS = [
    _peer_row("sac", "SAC on HalfCheetah, 256 × 256", SAC, 1.2),
    Row("limit", "The same runs' share of the limit", "70%", share_of_limit),
    Row("default-sac", f"Default SAC on HalfCheetah, against {OLD}", "1.3×", against_old_commit),
    _peer_row("td3", "TD3 on HalfCheetah, 256 × 256", TD3, 1.2),
    _peer_row("pong", "PPO on Pong", PONG, 1.8),
    _peer_row("ppo", "PPO on HalfCheetah, 64 × 64", PPO, 2.6),
]
