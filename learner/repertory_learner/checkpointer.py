"""Saves checkpoints when they are due, and deletes the numbered ones beyond the limit."""

from repertory.runs.checkpoint import save_latest, whole_or_set_aside
from repertory.runs.folder import RunFolder
from repertory_learner import metrics
from repertory_learner.periods import Milestones, Timer
from repertory_learner.reporting.records import Records
from repertory_learner.training import Training


class Checkpointer:
    def __init__(self, training: Training, folder: RunFolder, records: Records) -> None:
        self._training = training
        self._config = config = training.plan.config
        self._folder = folder
        self._records = records
        self._timer = Timer(config.checkpoint_seconds)
        self._milestones = Milestones(config.checkpoint_steps, training.counters.env_steps)
        whole_or_set_aside(folder.checkpoint("latest"))  # Or it would become `previous`.
        path = folder.checkpoint("initial")
        if not (training.counters.version or path.exists()):
            training.checkpoint().save(path)
        self.initial = whole_or_set_aside(path)

    def advance(self) -> None:
        is_milestone = self._milestones.passed(self._training.counters.env_steps)
        if is_milestone or self._timer.rings():
            self.save(is_milestone)

    def save(self, is_milestone: bool = False) -> None:
        config, folder = self._config, self._folder
        with metrics.timing(metrics.CHECKPOINT_TIME):
            self._records.flush()
            checkpoint = self._training.checkpoint()
            save_latest(checkpoint, folder)
            if config.keep_checkpoints and (is_milestone or not config.checkpoint_steps):
                checkpoint.save(folder.checkpoint(f"step-{checkpoint.counters['env_steps']}"))
            numbered = folder.numbered_checkpoints()
            for path in numbered[: max(len(numbered) - config.keep_checkpoints, 0)]:
                path.unlink(missing_ok=True)
