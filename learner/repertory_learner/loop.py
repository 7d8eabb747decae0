"""The training loop: fetch, update, publish, evaluate, log and checkpoint."""

import contextlib
import errno
import json
import logging
import math
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import grpc

from repertory.agent.modes import Evolution, Offline
from repertory.config.measures import CONTROLLER, RETURN, by_measure
from repertory.errors import PeerLost, RunError
from repertory.extend.interface import Clock
from repertory.runs.checkpoint import whole_or_set_aside
from repertory.runs.folder import RunFolder, shard_id
from repertory.runs.summary import ENDED, status_for
from repertory.service.health import PROBES
from repertory.system.text import encodable
from repertory.transport.rpc import Client, joint_status
from repertory.v1 import run_pb2
from repertory.v1.experience_pb2 import Report
from repertory.v1.replay_pb2 import (
    ORDER_SET_ATTRIBUTES,
    ORDER_STOP,
    CloseRunRequest,
    GetStatusResponse,
    Saved,
)
from repertory_learner import metrics
from repertory_learner.checkpointer import Checkpointer
from repertory_learner.curriculum import Curriculum
from repertory_learner.evaluation.evaluator import Evaluator
from repertory_learner.evaluation.final_score import (
    FinalScore,
    final_episodes,
    fresh_entries,
    training_entries,
)
from repertory_learner.evaluation.roll_call import RollCall
from repertory_learner.evaluation.selection import ModelSelection
from repertory_learner.evaluation.videos import Videos
from repertory_learner.group import LearnerGroup
from repertory_learner.hardware.threads import ThreadTuner
from repertory_learner.modes.distributed import Leader
from repertory_learner.modes.evolution import EvolutionSource
from repertory_learner.modes.offline import OfflineSource
from repertory_learner.modes.online import OnlineSource
from repertory_learner.modes.shards import POLL_SECONDS, Shards
from repertory_learner.modes.source import News, Source
from repertory_learner.periods import Timer
from repertory_learner.reporting.lost_steps import lost_experience, lost_training
from repertory_learner.reporting.rates import Rates
from repertory_learner.reporting.records import Records
from repertory_learner.reporting.reporter import Reporter
from repertory_learner.spare_time import SpareTime
from repertory_learner.training import Training

log = logging.getLogger(__name__)

_REPORT_SECONDS = 0.25
_CLOSE_SECONDS = 2.0
_REMINDER_SECONDS = 10.0
_HURRIED_SECONDS = 2.5
_OUTCOMES = {
    **dict.fromkeys(ENDED, run_pb2.OUTCOME_FINISHED),
    "interrupted": run_pb2.OUTCOME_INTERRUPTED,
    "failed": run_pb2.OUTCOME_FAILED,
}


class Learner:
    def __init__(
        self,
        training: Training,
        folder: RunFolder,
        clients: Sequence[Client],
        tuner: ThreadTuner | None = None,
        metrics_address: str = "",
        group: LearnerGroup | None = None,
        pause_at: int | None = None,
        spare_time: SpareTime | None = None,
    ) -> None:
        """`clients` are for all shards. Jobs go to the first.

        At step `pause_at`, the run ends as if a client had stopped it.
        """
        self._training = training
        self._config = training.plan.config
        self._counters = training.counters
        self._folder = folder
        self._clients = clients
        self._tuner = tuner
        self._spare_time = spare_time
        self._metrics_address = metrics_address
        self._epoch, self._pause_at = 0, pause_at or math.inf
        self._curriculum = Curriculum(training)
        self._is_open = self._is_told_to_stop = False
        self._records, self._rates = Records(folder, self._config.tensorboard), Rates(training)
        self._source = self._source_of_mode(group or LearnerGroup())
        self._selection = ModelSelection(training, folder, self._records)
        self._evaluator = Evaluator(
            training, self._selection, clients[0], self._source.shards.interrupt
        )
        self._videos = Videos(training, folder, clients[0], self._source.shards.interrupt)
        self._checkpointer = Checkpointer(training, folder, self._records)
        self._reporter = Reporter(training, self._records, self._rates, self._checkpointer.initial)
        self._began = time.monotonic() - self._counters.wall_seconds
        self._waited_for_batch = 0.0
        self._report_timer = Timer(_REPORT_SECONDS)
        self._reminder = Timer(_REMINDER_SECONDS)
        self._roll_call = RollCall(lambda: bool(self._status().actors))

    def run(self, stop: threading.Event) -> str:
        """Returns the run's status. Whatever happens, it leaves a summary."""
        self._folder.clear_summary()
        try:
            self._source.assign(self._curriculum.attributes)
            self._source.take_up(self._folder)
            reason = self._train(stop)
            self._drain(is_stop=reason in (None, "seconds") or self._is_told_to_stop)
            self._checkpointer.save()
            if reason and not self._counters.updates:
                self._training.warnings.no_update(reason, self._counters.env_steps)
            is_paused = self._counters.env_steps >= self._pause_at
            score = self._score(stop, is_hurried=reason is None or is_paused)
            if stop.is_set() and "best_return" not in score:  # A resume will score it.
                reason = None
        except PeerLost:  # Perhaps in the middle of an update, so nothing is saved.
            self._records.close()
            raise
        except Exception as error:
            # Any other error may have struck in the middle of an update.
            if isinstance(error, RunError):
                # State that has diverged is not saved.
                with contextlib.suppress(RunError, OSError):
                    self._checkpointer.save()
            failure = error
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                failure = RunError(
                    f"Cannot write to {self._folder.path}: {error.strerror}. Its checkpoints are "
                    f"whole. Make room, and run `{self._folder.resume_command}`."
                )
            with contextlib.suppress(OSError):
                self._end("failed", error=str(failure) or repr(failure))
            if failure is error:
                raise
            raise failure from None
        status = status_for(reason, self._counters.updates)
        self._end(status, reason=reason, **score)
        return status

    def _source_of_mode(self, group: LearnerGroup) -> Source:
        training, clients = self._training, self._clients
        ours = {shard: clients[shard] for shard in group.shards(len(clients))}
        shards = Shards(training, self._folder.run_id, ours)
        match training.plan.mode:
            case Evolution():
                return EvolutionSource(training, shards, self._folder, self._records, self._rates)
            case Offline():
                return OfflineSource(training, shards)
        return Leader(training, shards, group) if group.size > 1 else OnlineSource(training, shards)

    def _train(self, stop: threading.Event) -> str | None:
        """Returns the config key that ended the run, `stopped` for a client, or None for `stop`."""
        evaluator, videos = self._evaluator, self._videos
        while not stop.is_set():
            self._counters.wall_seconds = round(time.monotonic() - self._began, 3)
            PROBES.beat()
            if not self._is_open:
                self._connect()
            spent = self._spent_budget()
            if self._is_open:
                if self._training.has_collected_enough:
                    self._source.halt()
                evaluator.advance(regardless=spent is not None)
                videos.advance()
            if reason := self._selection.stop_reason or spent:
                unscored = evaluator.is_behind and not self._selection.stop_reason
                is_busy = unscored or evaluator.call.is_busy or videos.call.is_busy
                if not is_busy or self._roll_call.is_deserted():
                    return reason
            if self._is_open:
                waits_for_score = self._config.lockstep and evaluator.call.is_busy
                is_wanted = not (reason or waits_for_score)
                if not (is_wanted and self._use_spare_time()):
                    self._fetch(is_wanted)
            self._run_periodic_tasks()
        return None

    def _spent_budget(self) -> str | None:
        """The key of a budget that is spent, or `stopped` for a client's stop or a pause."""
        for key, share in self._training.shares_used.items():
            if share >= 1:
                return key
        is_paused = self._counters.env_steps >= self._pause_at
        return "stopped" if self._is_told_to_stop or is_paused else None

    def _score(self, stop: threading.Event, is_hurried: bool) -> dict[str, Any]:
        """The summary's entries for the score that the run reports, if it can have one."""
        if not self._config.evaluation.episodes:
            return training_entries(self._training, failed=self._status().faults)
        if result := self._score_afresh(stop, is_hurried):
            self._records.final(vars(self._counters), result)
            metrics.show_measures("best", result)
        return fresh_entries(self._training, result, self._evaluator.failed_episodes)

    def _score_afresh(self, stop: threading.Event, is_hurried: bool) -> dict[str, Any] | None:
        self._cancel_jobs()
        episode_seconds = self._evaluator.call.episode_seconds
        episodes = final_episodes(self._training, episode_seconds, is_hurried)
        if not (episodes and (best := whole_or_set_aside(self._folder.checkpoint("best")))):
            return None
        log.info("Scoring the best checkpoint on %d fresh episodes", episodes)
        final = FinalScore(
            self._training, best, episodes, self._clients[0], self._source.shards.interrupt
        )
        is_time_up = Timer(_HURRIED_SECONDS).rings if is_hurried else stop.is_set
        while not (final.result or is_time_up() or self._roll_call.is_deserted()):
            PROBES.beat()
            if self._is_open:
                final.advance()
                self._fetch(is_wanted=False)
                self._run_periodic_tasks()
            elif is_hurried:
                break
            else:
                self._connect()
        final.call.cancel()
        return final.result

    def _connect(self) -> None:
        if not (all(client.is_serving() for client in self._clients) and self._open()):
            time.sleep(POLL_SECONDS)

    def _open(self) -> bool:
        counters = self._counters
        # Each attempt gets a number: actors may have started on one whose answer was lost.
        self._epoch = self._folder.next_epoch()
        next_reports = counters.next_reports(len(self._clients))
        self._source.close()
        opened = self._source.open(self._epoch, next_reports, is_first=not self._records.epoch)
        if opened is None:
            return False
        losses = list(lost_experience(self._training, opened))
        if not self._records.epoch:
            losses += lost_training(counters.env_steps, self._folder.metrics)
        for loss in losses:
            self._training.warnings.add(loss)
        for shard, response in opened.items():
            counters.expect(shard, response.next_report)
            counters.dropped_blocks += response.dropped_blocks
        self._training.owe(min(response.owed_fetches for response in opened.values()))
        self._records.epoch, self._is_open = self._epoch, True
        if self._config.curriculum and not counters.env_steps:
            self._record_stage()
        self._training.warnings.check_redis(opened.values(), counters.env_steps)
        log.info(
            "Epoch %d starts at step %d on %s, with %d rows in replay",
            self._epoch,
            counters.env_steps,
            self._training.device,
            sum(response.stored_rows for response in opened.values()),
        )
        return True

    def _use_spare_time(self) -> bool:
        """Makes a spare update, if it may and has nothing else to do. That counts as waiting."""
        training, spare_time, started = self._training, self._spare_time, time.monotonic()
        if not (spare_time and training.awaits_steps and spare_time.allows_update()):
            return False
        if not self._source.has_only_spare():
            return False
        with spare_time.updating():
            self._source.learn(replace(training.clock(), is_spare=True))
        self._note_wait(time.monotonic() - started)
        return True

    def _note_wait(self, seconds: float) -> None:
        self._rates.waited += seconds
        self._waited_for_batch += seconds

    def _fetch(self, is_wanted: bool) -> None:
        started = time.monotonic()
        news = self._source.poll(is_wanted)
        waited = time.monotonic() - started
        metrics.WAIT_TIME.inc(waited)
        self._note_wait(waited)
        if news.is_broken:
            log.warning("Lost the replay service")
            self._cancel_jobs()
            self._source.close()
            self._is_open = False
        elif news.reports or news.has_batch:
            self._learn(news)
        elif not is_wanted:
            time.sleep(POLL_SECONDS / 20)

    def _learn(self, news: News) -> None:
        training, started = self._training, time.monotonic()
        reports, has_batch = news.reports, news.has_batch
        clock = self._count(reports)
        self._curriculum.count(reports)
        # During a warm-up, actors have their credit already, which lockstep must not race with.
        is_new_stage = (has_batch or not self._config.lockstep) and self._curriculum.advance()
        if is_new_stage:
            self._source.assign(self._curriculum.attributes)
        if has_batch:
            is_first = not training.latest_metrics
            # First, since the next fetch is weighted by the progress as soon as this one is done.
            training.owe(news.owed_fetches)
            self._source.learn(clock)
            if self._tuner and not is_first:
                self._tuner.record(time.monotonic() - started, self._waited_for_batch)
            self._waited_for_batch = 0.0
            if self._spare_time:
                self._spare_time.earn()
        if is_new_stage:
            self._record_stage()
            self._checkpointer.save()
        self._rates.mark()
        self._reminder.reset()

    def _count(self, reports: Sequence[Report]) -> Clock:
        self._records.episodes(reports, vars(self._counters), self._training.plan)
        clock = self._training.count(reports, self._epoch)
        self._reporter.count(reports)
        for report in reports:
            log.debug(
                "COUNTED epoch %d shard %d position %d", report.epoch, report.shard, report.position
            )
        return clock

    def _drain(self, is_stop: bool) -> None:
        """Has the actors hand in their unfinished segments, and counts the steps in them."""
        self._count(self._source.drain(self._folder, is_stop))

    def _record_stage(self) -> None:
        stage, values = self._stage, self._curriculum.values
        log.info("Stage %d starts at step %d, with %s", stage, self._counters.env_steps, values)
        self._records.stage(vars(self._counters), stage, values)

    @property
    def _stage(self) -> int:
        """Counted from 1, or 0 without a curriculum."""
        return self._counters.stage + 1 if self._config.curriculum else 0

    def _run_periodic_tasks(self) -> None:
        if self._report_timer.rings():
            self._report()
        self._reporter.advance()
        self._checkpointer.advance()
        self._take_command()
        if self._reminder.rings() and (stall := self._status().stall):
            log.warning("Waiting. %s", stall)

    def _take_command(self) -> None:
        session = self._source.shards.sessions.get(0)  # Clients' commands come through it.
        if session and (command := session.take_command()):
            if command.order == ORDER_SET_ATTRIBUTES:
                self._curriculum.set_by_hand(json.loads(command.values or "{}"))
                self._source.assign(self._curriculum.attributes)
                self._record_stage()
            if command.order == ORDER_STOP:
                self._drain(is_stop=True)
            self._checkpointer.save()
            counters = self._counters
            session.answer(Saved(env_steps=counters.env_steps, weights_version=counters.version))
            self._is_told_to_stop |= command.order == ORDER_STOP

    def _status(self) -> GetStatusResponse:
        try:
            return joint_status(self._clients, timeout=0.5)
        except RunError as error:
            return GetStatusResponse(stall=str(error))

    def _report(self) -> None:
        if self._is_open:
            progress = self._rates.progress()
            progress.metrics_address = self._metrics_address
            latest = self._selection.latest_result if self._config.evaluation.episodes else {}
            scored = by_measure(latest)
            if RETURN in scored:
                progress.evaluation_return = scored.pop(RETURN)
            progress.evaluation_measures.update(scored)
            progress.controller_measures.update(by_measure(latest.get(CONTROLLER, {})))
            progress.measures.update(by_measure(self._training.recent_measures))
            progress.diagnostics.update(
                {encodable(k): v for k, v in self._reporter.diagnostics.items()}
            )
            progress.cut_episodes, progress.stage = latest.get("cut_episodes", 0), self._stage
            progress.failed_episodes = latest.get("failed_episodes", 0)
            metrics.STAGE.set(progress.stage)
            progress.warnings.extend(self._training.warnings.latest)
            self._source.report(progress)

    def _end(self, status: str, **details: Any) -> None:
        self._cancel_jobs()
        self._report()
        self._reporter.write()
        self._records.close()
        shown = ("env_steps", "episodes", "updates", "wall_seconds", "max_policy_lag")
        summary = {key: getattr(self._counters, key) for key in (*shown, "dropped_blocks")}
        notes = {
            "spare_updates": self._counters.spare_updates,
            "updates_per_step": self._training.updates_per_step,
            "stage": self._stage,
            "warnings": list(self._training.warnings.latest),
        }
        summary |= {key: value for key, value in notes.items() if value}
        self._folder.write_summary({"status": status, "best_return": None, **details, **summary})
        if self._is_open:
            self._source.close(grace=_CLOSE_SECONDS)
            self._close_run(status)
        log.info("Stopped with status %s", status)

    def _close_run(self, status: str) -> None:
        for shard, client in enumerate(self._clients):
            epoch = run_pb2.Epoch(run_id=shard_id(self._folder.run_id, shard), number=self._epoch)
            request = CloseRunRequest(epoch=epoch, outcome=_OUTCOMES[status])
            with contextlib.suppress(grpc.RpcError):  # The run is saved, whether or not it hears.
                client.stub.CloseRun(request, timeout=_CLOSE_SECONDS)

    def _cancel_jobs(self) -> None:
        self._evaluator.cancel()
        self._videos.call.cancel()
