"""Evolution: has the actors score each generation of candidates, and keeps the scores."""

from collections.abc import Sequence

import numpy as np
import safetensors.numpy
import torch

from repertory.agent.acting import snapshot
from repertory.agent.modes import Evolution
from repertory.errors import RunError
from repertory.experience.rows import Array
from repertory.extend.evolution import Population
from repertory.extend.interface import Clock
from repertory.runs.folder import RunFolder
from repertory.system.files import write_atomically
from repertory.system.seeds import generation_seeds
from repertory.transport.weights import Weights
from repertory.v1.experience_pb2 import Report
from repertory.v1.run_pb2 import Job, Progress, TrialJob
from repertory_learner import metrics
from repertory_learner.evaluation.job_call import JobCall, raise_errors
from repertory_learner.modes.shards import Opened, Shards
from repertory_learner.modes.source import News, Source
from repertory_learner.reporting.rates import Rates
from repertory_learner.reporting.records import Records
from repertory_learner.training import Training

FORMAT = 1


class EvolutionSource(Source):
    """A batch is one generation's scores. The replay service only passes the jobs on."""

    def __init__(
        self, training: Training, shards: Shards, folder: RunFolder, records: Records, rates: Rates
    ) -> None:
        super().__init__(training, shards)
        assert isinstance(training.plan.mode, Evolution)
        self._mode = training.plan.mode
        self._population: Population = training.trainer.population
        self._folder = folder
        self._records = records
        self._rates = rates
        self._call: JobCall[int] = JobCall(shards.clients[0], shards.interrupt)
        self._scores = np.empty(0)
        self._latest: dict[str, float] = {}

    def open(self, epoch: int, next_reports: Sequence[int], is_first: bool) -> Opened | None:
        if opened := super().open(epoch, next_reports, is_first):
            self._rates.mark()  # A generation may take minutes, and should have a rate to show.
        return opened

    def poll(self, is_wanted: bool) -> News:
        if is_wanted:
            self._offer()
            self.shards.wait()
        if self.shards.is_broken():
            return News(is_broken=True)
        reports = self._take() if is_wanted else []
        return News(reports, has_batch=bool(reports))

    def learn(self, clock: Clock) -> None:
        self._training.learn(torch.from_numpy(self._scores), clock)

    def report(self, progress: Progress) -> None:
        for name, score in self._latest.items():
            progress.returns.add(name=name, value=score)
        super().report(progress)

    def close(self, grace: float = 0.0) -> None:
        self._call.cancel()
        super().close(grace)

    def _offer(self) -> None:
        """Starts the next generation, unless it is under way from the weights as they now are."""
        training, plan = self._training, self._training.plan
        if self._call.subject != training.roll_backs:
            self._call.cancel()
        if not self._call.is_busy:
            generation = training.counters.updates
            seeds = generation_seeds(plan.config.seed, generation, self._mode.trials.episodes)
            jobs = [
                Job(trial=TrialJob(generation=generation, candidates=group, seeds=seeds))
                for group in self._mode.groups
            ]
            weights = Weights.of(snapshot(self._population))
            self._call.start(training.roll_backs, jobs, weights)

    def _take(self) -> list[Report]:
        """The jobs' reports, once all are in."""
        _, results = self._call.take() or (0, [])
        if not results:
            return []
        raise_errors(results)
        reports = [result.report for result in results]
        returns = np.concatenate([report.episodes.returns for report in reports])
        cut = sum(report.episodes.cut for report in reports)
        self._training.warnings.check_cuts(cut, len(returns))
        is_helped = any(report.corrected_steps for report in reports)
        if is_helped and not self._training.counters.corrected_steps:
            self._training.warnings.helped_candidates()
        self._scores = returns.reshape(-1, self._mode.trials.episodes).mean(axis=1)
        self._keep(self._scores, sum(report.steps for report in reports))
        return reports

    def _keep(self, scores: Array, steps: int) -> None:
        counters = self._training.counters
        self._latest = {"best": scores.max(), "mean": scores.mean(), "worst": scores.min()}
        for name, score in self._latest.items():
            metrics.GENERATION_SCORE.labels(name).set(score)
        after = {"env_steps": counters.env_steps + steps, "updates": counters.updates + 1}
        self._records.generation(vars(counters) | after, self._latest, scores.tolist())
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
