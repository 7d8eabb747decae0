"""A gradient step's CPU time: eager, under `torch.compile`, and by our own compiler.

`torch.compile` of a whole update would unroll all its gradient steps. So each loss is written out
here as a function, which it compiles with its gradient as one graph of static shapes. The
optimiser is the same fused Adam in all three. They must learn the same weights.

Batches are synthetic, and there is one thread. The variants take turns, and each figure is the
median of their updates. Compiling is timed apart, from empty caches, with the C++ compiler's time.
"""

import os
import statistics
import time
from functools import partial
from unittest import mock

import psutil
import torch
from gymnasium.spaces import Box, Discrete

import repertory.extend as rx
from benchmarks.common import cpu_seconds, scratch
from benchmarks.synthetic import CHEETAH, LANDER, Subject
from benchmarks.tables import header, row
from repertory.accelerate import products
from repertory.system.memory import keep_freed_memory

ROUNDS = 9
CARTPOLE = rx.Spaces.of(Box(-10, 10, (4,)), Discrete(2))
PPO = {"network": {"activation": "tanh"}}
SAC = {
    "network": {
        "hidden": [128, 128],
        "critic_hidden": [256, 256],
        "critic_head": "normalized",
        "critic_atoms": 51,
    },
}
CASES = {
    "ppo-cartpole": ("PPO, CartPole", "ppo", CARTPOLE, PPO),
    "ppo-cheetah": ("PPO, HalfCheetah", "ppo", CHEETAH, PPO),
    "dqn": ("DQN, LunarLander", "dqn", LANDER, {"network": {"hidden": [128, 128]}}),
    "sac": ("SAC, HalfCheetah", "sac", CHEETAH, SAC),
}
OPTIONS = {"cpp_wrapper": True, "fallback_random": True}
compiled = partial(torch.compile, fullgraph=True, dynamic=False, options=OPTIONS)


def gradient(loss, optimizer):
    """As the one vector that `Adam.step` takes."""
    return torch.cat([part.reshape(-1) for part in torch.autograd.grad(loss, optimizer._trained)])


def ppo_fit(trainer):
    settings, policy, clip = trainer.settings, trainer.policy, trainer.settings.clip_range

    @compiled
    def slope(inputs, action, old_log_prob, advantage, target, weight):
        features = policy.encode(inputs)
        log_prob, entropy = policy.log_prob_and_entropy(features, inputs, action)
        ratio = (log_prob - old_log_prob).clamp(max=20).exp()
        objective = torch.min(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
        value_loss = settings.value_weight * (trainer.value(features, inputs) - target).square()
        loss = value_loss - objective - settings.entropy_weight * entropy
        return gradient((weight * loss).mean(), trainer.optimizer)

    def fit(batch):
        rate = trainer.scheduled(settings.learning_rate)
        rollout, columns = batch.inputs.rows(0, -1), trainer.estimates(batch)
        size, passes = settings.minibatch_size, settings.passes
        parts = list(rx.rollout_minibatches(rollout, columns, size, passes))
        for inputs, part in parts:
            trainer.optimizer.step(slope(inputs, *part), rate)
        return rx.Update(len(parts), {})

    return fit


def dqn_fit(trainer):
    settings, policy = trainer.settings, trainer.policy

    @compiled
    def slope(part):
        features, next_features = part.encode()
        with torch.no_grad():
            best = policy.best(policy.means(policy.network(next_features)), part.next_mask)
            next_returns = policy.returns(trainer.target_network(next_features), best)
            target = part.reward[:, None] + part.discount[:, None] * next_returns
        returns = policy.returns(policy.network(features), part.action)
        return gradient((part.weight * trainer.loss(returns, target)).mean(), trainer.optimizer)

    def fit(batch):
        rate = trainer.scheduled(settings.learning_rate)
        for step, part in enumerate(rx.transition_minibatches(batch, settings, policy)):
            trainer.optimizer.step(slope(part), rate)
            if trainer.is_due(step):
                trainer.target_network.load_state_dict(policy.network.state_dict())
        return rx.Update(settings.updates_per_fetch, {})

    return fit


def sac_fit(trainer):
    settings, policy, critics = trainer.settings, trainer.policy, trainer.critics

    @compiled
    def critic_slope(part):
        features, next_features = part.encode()
        with torch.no_grad():
            next_action, _ = policy.sample(next_features)
        targets = trainer.target_critics
        backup = targets.backup(
            next_features, next_action, part.reward, part.discount, settings.pessimism
        )
        loss, _ = critics.loss(features, policy.scale.to_unit(part.action), backup)
        return gradient((part.weight * loss).mean(), trainer.critic_optimizer)

    @compiled
    def policy_slopes(part):
        features, _ = part.encode()
        action, log_prob = policy.sample(features)
        q = rx.cautious_mean(critics.values(features, action), settings.pessimism)
        temperature = trainer.log_temperature.detach().exp()
        surplus = (part.weight * (-log_prob.detach() - trainer.target_entropy)).mean()
        loss = (part.weight * (temperature * log_prob - q)).mean()
        return gradient(loss, trainer.policy_optimizer), surplus.view(1)

    def fit(batch):
        rate = trainer.scheduled(settings.learning_rate)
        for step, part in enumerate(rx.transition_minibatches(batch, settings, policy)):
            trainer.critic_optimizer.step(critic_slope(part), rate)
            if trainer.is_due(step):
                of_policy, of_temperature = policy_slopes(part)
                trainer.policy_optimizer.step(of_policy, rate)
                trainer.temperature_optimizer.step(of_temperature, rate)
            rx.polyak_update(trainer.target_critics, critics, settings.tau)
        critics.normalize_weights_()
        return rx.Update(settings.updates_per_fetch, {})

    return fit


FITS = {"ppo": ppo_fit, "dqn": dqn_fit, "sac": sac_fit}


def weights_of(subject):
    return torch.nn.utils.parameters_to_vector(subject.trainer.policy.parameters()).detach()


def warm_up(subject, batch):
    """The CPU seconds of four updates, in which it compiles, and how they moved the weights."""
    before, started = weights_of(subject), cpu_seconds(psutil.Process())
    for seed in range(4):
        torch.manual_seed(seed)
        subject.update(batch)
    return cpu_seconds(psutil.Process()) - started, weights_of(subject) - before


def step_seconds(subject, batch):
    started = time.process_time()
    steps = subject.update(batch).gradient_steps
    return (time.process_time() - started) / steps


def measure(case):
    """The seconds of a step for each variant, and those of compiling for the last two."""
    _, name, spaces, keys = CASES[case]
    make = partial(Subject, name, spaces, "cpu", **keys)
    eager, theirs, ours = make(), make(), make(compile=True)
    theirs.trainer.fit = FITS[name](theirs.trainer)
    batch, compiling = eager.batch(), []
    eager_seconds, expected = warm_up(eager, batch)
    for subject in (theirs, ours):
        seconds, change = warm_up(subject, batch)
        assert (change - expected).norm() < 0.2 * expected.norm(), "It learns something else."
        compiling.append(seconds - eager_seconds)
    times = [[step_seconds(each, batch) for each in (eager, theirs, ours)] for _ in range(ROUNDS)]
    return list(map(statistics.median, zip(*times, strict=True))), compiling


def run(rows=CASES):
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch._dynamo.config.trace_autograd_ops = True
    keep_freed_memory()
    variants = ("Eager", "torch.compile", "Ours")
    header("Gradient step, µs", *variants, "Compiling, s: torch.compile", "Ours")
    # Dynamo cannot trace the choice of oneDNN, so all three leave their products to torch.
    with scratch() as empty, mock.patch.object(products, "is_large", lambda *_: False):  # noqa: PT008
        os.environ["REPERTORY_CACHE"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(empty)
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # So that its workers' time is counted.
        for case in rows:
            steps, compiling = measure(case)
            cells = [f"{1e6 * seconds:,.0f}" for seconds in steps]
            row(CASES[case][0], *cells, *(f"{seconds:.0f}" for seconds in compiling))
