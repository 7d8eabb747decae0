"""Has the actors score each generation of candidates, and keeps the scores."""

from collections.abc import Callable

import numpy as np
import safetensors.numpy
import torch

from repertory.agent.acting import encode, snapshot
from repertory.errors import RunError
from repertory.experience.rows import Array
from repertory.extend.evolution import Population
from repertory.runs.folder import RunFolder, write_atomically
from repertory.system.seeds import generation_seeds
from repertory.transport.rpc import Client
from repertory.v1.experience_pb2 import Report
from repertory.v1.run_pb2 import Job, TrialJob, Weights
from repertory_learner import metrics
from repertory_learner.job_call import JobCall
from repertory_learner.reporting.records import Records
from repertory_learner.training import Training

FORMAT = 1


class Generations:
    def __init__(
        self,
        training: Training,
        folder: RunFolder,
        records: Records,
        client: Client,
        on_done: Callable[[], None],
    ) -> None:
        assert training.plan.trials is not None
        self._training = training
        self._trials = training.plan.trials
        self._population: Population = training.trainer.population
        self._folder = folder
        self._records = records
        self._client = client
        self._on_done = on_done
        self._pending: tuple[int, JobCall] | None = None
        self.latest: dict[str, float] = {}
        """The `best`, `mean` and `worst` score."""

    def offer(self) -> None:
        """Starts the next generation, unless it is under way from the weights as they now are."""
        training, plan = self._training, self._training.plan
        if self._pending and self._pending[0] != training.roll_backs:
            self.cancel()
        if self._pending is None:
            generation = training.counters.updates
            seeds = generation_seeds(plan.config.seed, generation, self._trials.episodes)
            jobs = [
                Job(trial=TrialJob(generation=generation, candidates=group, seeds=seeds))
                for group in plan.trial_groups
            ]
            weights = Weights(tensors=encode(snapshot(self._population)))
            self._pending = training.roll_backs, JobCall(self._client, jobs, weights, self._on_done)

    def take(self) -> tuple[torch.Tensor, list[Report]] | None:
        """The scores and the jobs' reports, once all are in."""
        if not (self._pending and self._pending[1].is_done):
            return None
        (_, call), self._pending = self._pending, None
        if (results := call.results()) is None:
            return None
        if errors := [result.error for result in results if result.error]:
            raise RunError(errors[0])
        reports = [result.report for result in results]
        returns = np.concatenate([report.episodes.returns for report in reports])
        scores = returns.reshape(-1, self._trials.episodes).mean(axis=1)
        self._keep(scores, sum(report.steps for report in reports))
        return torch.from_numpy(scores), reports

    def cancel(self) -> None:
        if self._pending:
            self._pending[1].cancel()
            self._pending = None

    def _keep(self, scores: Array, steps: int) -> None:
        counters = self._training.counters
        self.latest = {"best": scores.max(), "mean": scores.mean(), "worst": scores.min()}
        for name, score in self.latest.items():
            metrics.GENERATION_SCORE.labels(name).set(score)
        after = {"env_steps": counters.env_steps + steps, "updates": counters.updates + 1}
        self._records.generation(vars(counters) | after, self.latest, scores.tolist())
        if self._training.plan.config.keep_generations:
            self._keep_weights(counters.updates, scores)

    def _keep_weights(self, generation: int, scores: Array) -> None:
        flat = self._population.candidates(generation, range(len(scores))).cpu()
        shapes = {name: p.shape for name, p in self._population.evolved.items()}
        pieces = flat.split_with_sizes([shape.numel() for shape in shapes.values()], dim=1)
        tensors = {
            f"policy/{name}": piece.reshape(-1, *shape).contiguous().numpy()
            for (name, shape), piece in zip(shapes.items(), pieces, strict=True)
        }
        tensors |= {
            f"policy/{name}": array
            for name, array in snapshot(self._population.policy).items()
            if name not in shapes
        }
        content = safetensors.numpy.save(tensors | {"scores": scores}, {"format": str(FORMAT)})
        path = self._folder.populations / f"{generation + 1}.safetensors"
        try:
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, content)
        except OSError as error:
            raise RunError(f"Cannot write {path}: {error.strerror}.") from None
