"""The training loop: fetch, update, publish, evaluate, log and checkpoint."""

import contextlib
import logging
import threading
import time
from typing import Any

from repertory.algorithms.batch import Batch, TeamBatch
from repertory.errors import RunError
from repertory.folder import RunFolder
from repertory.rpc import Client
from repertory.v1 import run_pb2
from repertory.v1.replay_pb2 import Fetch, GetStatusResponse, OpenRunRequest
from repertory_learner import metrics
from repertory_learner.batches import to_batch
from repertory_learner.evaluation import Evaluator
from repertory_learner.generations import Generations
from repertory_learner.keeper import Keeper
from repertory_learner.logbook import Logbook
from repertory_learner.meter import Meter
from repertory_learner.periods import Timer
from repertory_learner.priorities import importance_weights, priorities
from repertory_learner.records import Records
from repertory_learner.referee import Referee
from repertory_learner.session import Delivery, Session, open_run
from repertory_learner.threads import ThreadTuner
from repertory_learner.training import Training
from repertory_learner.videos import Videos

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_REPORT_SECONDS = 0.25
_REMINDER_SECONDS = 10.0
_FINAL_EVALUATION_SECONDS = 60.0
_OUTCOMES = {
    "finished": run_pb2.OUTCOME_FINISHED,
    "interrupted": run_pb2.OUTCOME_INTERRUPTED,
    "failed": run_pb2.OUTCOME_FAILED,
}


class Learner:
    def __init__(
        self,
        training: Training,
        folder: RunFolder,
        client: Client,
        tuner: ThreadTuner | None = None,
        metrics_address: str = "",
    ) -> None:
        self._training = training
        self._config = training.plan.config
        self._counters = training.counters
        self._folder = folder
        self._client = client
        self._tuner = tuner
        self._metrics_address = metrics_address
        self._epoch = 0
        self._session: Session | None = None
        self._records = Records(folder, self._config.tensorboard)
        self._referee = Referee(training, folder, self._records)
        self._evaluator = Evaluator(training, self._referee, client, self._wake)
        self._videos = Videos(training, folder, client, self._wake)
        self._generations = None
        if training.plan.trials:
            self._generations = Generations(training, folder, self._records, client, self._wake)
        self._meter = Meter(training)
        self._keeper = Keeper(training, folder, self._records)
        self._logbook = Logbook(training, self._records, self._meter, self._keeper.initial)
        self._began = time.monotonic() - self._counters.wall_seconds
        self._waited_for_batch = 0.0
        self._report_timer = Timer(_REPORT_SECONDS)
        self._reminder = Timer(_REMINDER_SECONDS)

    def run(self, stop: threading.Event) -> str:
        """Returns `finished` or `interrupted`. Whatever happens, it leaves a summary."""
        self._folder.clear_summary()
        try:
            reason = self._train(stop)
            self._keeper.save()
        except Exception as error:
            # Any other error may have struck in the middle of an update.
            if isinstance(error, RunError):
                with contextlib.suppress(RunError):  # State that has diverged is not saved.
                    self._keeper.save()
            self._end("failed", error=str(error) or repr(error))
            raise
        status = "finished" if reason else "interrupted"
        self._end(status, reason=reason)
        return status

    def _train(self, stop: threading.Event) -> str | None:
        """Returns the config key that ended the run, or None if it was told to stop."""
        evaluator, videos = self._evaluator, self._videos
        deadline = None
        while not stop.is_set():
            self._counters.wall_seconds = round(time.monotonic() - self._began, 3)
            spent = next((k for k, share in self._training.shares_used.items() if share >= 1), None)
            if session := self._connected():
                evaluator.advance(self._epoch, regardless=spent is not None)
                videos.advance()
            if reason := self._referee.stop_reason or spent:
                unscored = evaluator.is_behind and not self._referee.stop_reason
                if not (unscored or evaluator.is_busy or videos.is_busy):
                    return reason
                deadline = deadline or Timer(_FINAL_EVALUATION_SECONDS)
                if deadline.rings() and not self._status().actors:
                    log.warning("No actor is left to evaluate the final weights")
                    return reason
            if reason or (self._config.lockstep and evaluator.is_busy):
                time.sleep(_POLL_SECONDS / 20)
            elif session:
                self._fetch(session)
            self._keep_house()
        return None

    def _connected(self) -> Session | None:
        if self._session and self._session.is_broken():
            log.warning("Lost the replay service at %s", self._client.address)
            self._cancel_jobs()
            self._session.abandon()
            self._session = None
        if self._session is None and self._client.is_serving():
            self._session = self._open()
        if self._session is None:
            time.sleep(_POLL_SECONDS)
        return self._session

    def _open(self) -> Session | None:
        training, counters = self._training, self._counters
        # Each attempt gets a number: actors may have started on one whose answer was lost.
        self._epoch = self._folder.next_epoch()
        request = OpenRunRequest(
            spec=training.plan.spec(self._folder.run_id),
            epoch=self._epoch,
            weights=training.weights,
            next_report=counters.next_report,
        )
        if (opened := open_run(self._client, request, is_first=not self._records.epoch)) is None:
            return None
        counters.next_report = opened.next_report
        counters.dropped_blocks += opened.dropped_blocks
        self._records.epoch = self._epoch
        log.info(
            "Epoch %d starts at step %d on %s, with %d rows in replay",
            self._epoch,
            counters.env_steps,
            training.device,
            opened.stored_rows,
        )
        if self._generations:  # One may take minutes, and should have a pace to show for it.
            self._meter.mark()
        epoch = run_pb2.Epoch(run_id=request.spec.id, number=self._epoch)
        return Session(self._client, epoch, self._decode)

    def _decode(self, fetch: Fetch) -> Batch | TeamBatch:
        training, plan, weights = self._training, self._training.plan, None
        if fetch.probabilities:
            weights = importance_weights(fetch.probabilities, plan.config.replay, training.progress)
        return to_batch(plan.layout.windows(fetch.rows), plan, training.device, weights)

    def _fetch(self, session: Session) -> None:
        started, generations = time.monotonic(), self._generations
        if generations:
            generations.offer()
        delivery = session.next(_POLL_SECONDS)
        if generations:
            delivery = generations.take()
        waited = time.monotonic() - started
        metrics.WAIT_TIME.inc(waited)
        self._meter.waited += waited
        self._waited_for_batch += waited
        if delivery:
            self._learn(session, delivery)
            self._meter.mark()
            self._reminder.reset()

    def _learn(self, session: Session, delivery: Delivery) -> None:
        training, started = self._training, time.monotonic()
        # Read before the batch is counted, or a linear schedule would waste the last one.
        clock = training.clock()
        self._records.episodes(delivery.reports, self._counters.env_steps, training.plan)
        training.count(delivery.reports, self._epoch)
        self._logbook.count(delivery.reports)
        if delivery.batch is None:
            session.acknowledge(None)
        elif self._generations:
            training.learn(delivery.batch, clock)
        else:
            is_first = not training.latest_metrics
            update, replay = training.learn(delivery.batch, clock), self._config.replay
            new_priorities = priorities(update.errors, replay) if replay.prioritized else b""
            session.acknowledge(training.weights, new_priorities)
            if self._tuner and not is_first:
                self._tuner.record(time.monotonic() - started, self._waited_for_batch)
        self._waited_for_batch = 0.0

    def _keep_house(self) -> None:
        if self._report_timer.rings():
            self._report()
        self._logbook.advance()
        self._keeper.advance()
        if self._reminder.rings() and (stall := self._status().stall):
            log.warning("Waiting. %s", stall)

    def _status(self) -> GetStatusResponse:
        try:
            return self._client.status(timeout=0.5)
        except RunError as error:
            return GetStatusResponse(stall=str(error))

    def _report(self) -> None:
        if self._session:
            progress = self._meter.progress()
            progress.metrics_address = self._metrics_address
            for name, score in self._generations.latest.items() if self._generations else ():
                progress.returns.add(name=name, value=score)
            if self._referee.latest is not None:
                progress.evaluation_return = self._referee.latest
            self._session.report(progress)

    def _end(self, status: str, **details: Any) -> None:
        self._cancel_jobs()
        self._report()
        self._logbook.write()
        self._records.close()
        shown = ("env_steps", "episodes", "updates", "wall_seconds", "max_policy_lag")
        summary = {key: getattr(self._counters, key) for key in (*shown, "dropped_blocks")}
        best = {"best_return": self._referee.best}
        self._folder.write_summary({"status": status, **details, **summary, **best})
        if self._session:
            self._session.close(_OUTCOMES[status])
        log.info("Stopped with status %s", status)

    def _cancel_jobs(self) -> None:
        self._evaluator.cancel()
        self._videos.cancel()
        if self._generations:
            self._generations.cancel()

    def _wake(self) -> None:
        if session := self._session:
            session.interrupt()
