"""All that a checkpoint continues: networks, optimisers, the normaliser and the counters."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, cast

import torch

from repertory.accelerate.packing import download
from repertory.agent.acting import restore, snapshot
from repertory.agent.plan import Plan
from repertory.agent.steering import warms_up
from repertory.agent.transforming import Transforms
from repertory.config.upgrade import upgrade_trainer
from repertory.experience.rows import Array
from repertory.extend.batch import Batch, TeamBatch
from repertory.extend.interface import Buffer, Clock, Update
from repertory.extend.transform import LogTransform, Start
from repertory.networks.devices import keep_float32_exact
from repertory.planning.warm_start import WarmStart
from repertory.runs.budget import shares_used
from repertory.runs.checkpoint import Checkpoint, require_finite
from repertory.transport.weights import Weights
from repertory.v1.experience_pb2 import Report
from repertory.v1.run_pb2 import Attributes
from repertory_learner import measures, metrics
from repertory_learner.counters import Counters
from repertory_learner.normalizer import Normalizer
from repertory_learner.warnings import Warnings


class Training:
    def __init__(self, plan: Plan, device: torch.device, saved: Checkpoint | None = None) -> None:
        self.plan = plan
        self.device = device
        keep_float32_exact()
        # `best` has its score among them.
        counted = saved.counters if saved else {}
        self.counters = Counters(**{k: v for k, v in counted.items() if k in vars(Counters())})
        torch.manual_seed(hash((plan.config.seed, self.counters.version)))
        source = None if saved else plan.config.warm_start
        warm_start = WarmStart(source) if source else None
        self.policy = plan.policy()
        if warm_start:  # First, so that the trainer's target networks are of these weights.
            warm_start.load_policy(plan, self.policy)
        if not saved:
            plan.load_frozen(self.policy)
        self.policy.to(device)
        self.normalizer = Normalizer(plan.moment_sizes)
        if warm_start:
            self.normalizer.adopt(warm_start.normalizer(plan.spaces))
        start = partial(self._start, is_new=not (saved or warm_start))
        self.log = cast(LogTransform, plan.log.kind(plan.config, plan.spaces)) if plan.log else None
        if self.log is not None:  # Before the trainer, whose target networks copy the policy.
            self.log.on_start(start(plan, self.policy))
        with contextlib.nullcontext() if device.type == "cpu" else device:
            self.trainer = plan.trainer(self.policy)
        self.transforms = Transforms(plan)
        policies = plan.learning_policies(self.policy)
        self.transforms.start(lambda lone, number: start(lone, policies[number], lone.prefix))
        self.warnings = Warnings(plan)
        self.roll_backs = 0
        self._owed_steps = 0.0
        self.attributes = Attributes()
        self.told_progress: float | None = None
        """For a learner that follows another, and counts no steps itself."""
        self.new_evaluations: list[dict[str, Any]] = []
        """The results that transforms get before the next update, on every learner alike."""
        self.latest_metrics: dict[str, torch.Tensor] = {}
        if warm_start:
            warm_start.load_critics(self.trainer)
        if saved:
            self._restore(saved)
        self.weights = Weights()
        self._publish()

    @property
    def shares_used(self) -> dict[str, float]:
        """Steps and episodes count once their updates are made, or a schedule would end early."""
        counters = self.counters
        steps = max(counters.env_steps - self._owed_steps, 0)
        episodes = counters.episodes * (steps / counters.env_steps if self._owed_steps else 1)
        trained = {"env_steps": steps, "episodes": episodes}
        return shares_used(self.plan.config, vars(counters) | trained)

    @property
    def has_collected_enough(self) -> bool:
        """Whether the budget of steps or episodes is spent, but for the updates that are owed."""
        shares = shares_used(self.plan.config, vars(self.counters))
        return max(shares.get("steps", 0), shares.get("episodes", 0)) >= 1

    def owe(self, fetches: int) -> None:
        """Notes how many fetches each shard still owes for the steps that it has reported."""
        self._owed_steps = 0.0
        if fetches:
            layout, shards = self.plan.layout, self.plan.config.replay.shards
            steps = fetches * shards * layout.fetch_rows / layout.spec.limiter.ratio
            self._owed_steps = min(steps, self.counters.env_steps)

    @property
    def awaits_steps(self) -> bool:
        """Whether it owes no updates, and has budget left for more steps."""
        return not (self._owed_steps or self.has_collected_enough)

    @property
    def updates_per_step(self) -> float | None:
        """For each step after the warm-up that has been trained on. None without a buffer."""
        counters, table = self.counters, self.plan.table
        if not (isinstance(table, Buffer) and self.plan.mode.collects):
            return None
        # Corrections end a warm-up early.
        warmup_steps = min(table.warmup_steps, counters.first_update_at or table.warmup_steps)
        steps = counters.env_steps - self._owed_steps - warmup_steps
        return counters.updates / steps if counters.updates and steps >= 1 else None

    @property
    def progress(self) -> float:
        if self.told_progress is not None:
            return self.told_progress
        return min(max(self.shares_used.values(), default=0.0), 1.0)

    @property
    def recent_parts(self) -> dict[str, dict[str, float]]:
        """The mean returns of a game's agents and teams in the last training episodes."""
        return self.plan.summed_up(self.counters.recent_agent_returns)

    @property
    def recent_measures(self) -> dict[str, Any]:
        """The measures but for the return, of the last training episodes."""
        found = measures.summed_up(self.counters.recent_blocks, self.plan.config.named_measures)
        found.pop("mean_return", None)
        return found | self.counters.recent_help

    def clock(self) -> Clock:
        counters = self.counters
        return Clock(
            self.progress,
            counters.updates,
            counters.env_steps,
            counters.latest_corrected_share,
            counters.spare_updates,
        )

    def count(self, reports: Sequence[Report], epoch: int) -> Clock:
        """Returns the clock for an update on the batch that came with these reports."""
        counters, kept = self.counters, self.plan.config.evaluation.training_episodes
        # Read before the batch is counted, or a linear schedule would waste the last one.
        progress, env_steps = self.progress, counters.env_steps
        for report in reports:
            counters.env_steps += report.steps
            counters.episodes += len(report.episodes.returns)
            counters.count_help(report)
            if not self._is_controllers(report):
                counters.remember_episodes(report, kept, self.plan.config.named_measures)
            counters.expect(report.shard, report.position + 1)
            metrics.STEPS.inc(report.steps)
            metrics.EPISODES.inc(len(report.episodes.returns))
            if report.epoch == epoch:  # Versions of different epochs cannot be compared.
                lag = counters.version - report.version
                counters.max_policy_lag = max(counters.max_policy_lag, lag)
                metrics.LAG.observe(lag)
        counters.keep_recent_episodes(kept, agents=len(self.plan.spaces.names))
        self.normalizer.merge(reports)
        return dataclasses.replace(self.clock(), progress=progress, env_steps=env_steps)

    def learn(self, batch: Batch | TeamBatch | torch.Tensor, clock: Clock) -> Update:
        """It waits for a GPU once, for the new weights and the update's `errors` together."""
        with metrics.timing(metrics.WAIT_TIME if clock.is_spare else metrics.UPDATE_TIME):
            self._apply_normalizer()
            while self.new_evaluations:
                self.transforms.on_evaluation(self.new_evaluations.pop(0))
            update: Update = self.trainer.update(self.transforms.on_batch(batch, clock), clock)
            self.transforms.after_update(update, clock)
            outcome: list[Any] = [self.policy.state_dict(), update.errors]
            weights, errors = download(outcome)
        self.latest_metrics |= self.transforms.metrics | update.metrics
        if not self.counters.updates:
            self.counters.first_update_at = round(self.counters.env_steps - self._owed_steps)
        self.counters.updates += update.gradient_steps
        self.counters.env_steps += update.gradient_steps * self.plan.mode.steps_per_gradient_step
        self.counters.version += 1
        metrics.UPDATES.inc(update.gradient_steps)
        if clock.is_spare:
            self.counters.spare_updates += update.gradient_steps
            metrics.SPARE_UPDATES.inc(update.gradient_steps)
        with metrics.timing(metrics.WAIT_TIME if clock.is_spare else metrics.PUBLISH_TIME):
            self._publish(weights)
        return dataclasses.replace(update, errors=errors)

    def roll_back(self, best: Checkpoint) -> None:
        """Counters and schedules go on. Actors get the weights with the next update."""
        self._restore(best)
        self.counters.forget_recent_episodes()
        self.roll_backs += 1
        self.is_published = False

    def checkpoint(self) -> Checkpoint:
        frozen: dict[int, Array] = {}
        parts = {
            "policy": snapshot(self.policy, frozen),
            "trainer": snapshot(self.trainer, frozen),
            "normalizer": dict(self.normalizer.state),
            **self.transforms.snapshot(),
        }
        config, spaces = self.plan.config.model_dump_json(), self.plan.spaces.json
        return Checkpoint(config, spaces, dataclasses.asdict(self.counters), parts)

    def _is_controllers(self, report: Report) -> bool:
        """Whether it is of a controller's warm-up, and would pass for the policy's score."""
        is_scored_by_training = not self.plan.config.evaluation.episodes
        return is_scored_by_training and not report.version and warms_up(self.plan)

    def _start(self, plan: Plan, policy: Any, prefix: str = "", *, is_new: bool) -> Start:
        def moments(name: str) -> Array | None:
            return self.normalizer.state.get(prefix + name)

        def add_samples(samples: Mapping[str, Array], steps: int) -> None:
            self.normalizer.add_samples({prefix + name: x for name, x in samples.items()}, steps)
            self._apply_normalizer()

        return Start(policy, self.device, is_new, moments, add_samples, plan)

    def _apply_normalizer(self) -> None:
        policies = self.plan.learning_policies(self.policy)
        for lone, policy in zip(self.plan.lone_plans, policies, strict=True):
            self.normalizer.apply(policy.features, lone.prefix)

    def _restore(self, saved: Checkpoint) -> None:
        if "trainer" in saved.parts:
            restore(self.trainer, upgrade_trainer(saved.parts["trainer"], self.trainer))
            self.normalizer.adopt(saved.parts.get("normalizer", {}))
        self.transforms.restore(saved.parts)
        # Last, since a target network shares its frozen parts, and may have been saved with others.
        restore(self.policy, saved.parts["policy"])

    def _publish(self, tensors: Mapping[str, torch.Tensor] | None = None) -> None:
        """`tensors` are the policy's, if they have been brought from its device already."""
        tensors = tensors or download(self.policy.state_dict())
        state = {name: tensor.numpy() for name, tensor in tensors.items()}
        weights = Weights.of(state, self.counters.version)
        changed = weights.tensor_digests().items() - self.weights.tensor_digests().items()
        require_finite({name: state[name] for name, _ in sorted(changed)})
        self.weights = weights.copied(self.weights)
        self.is_published = True
        metrics.VERSION.set(self.counters.version)
