"""Decides when an update on a CPU is compiled, and whether that has paid."""

import logging
import time
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

from repertory.accelerate.compiler.cache import CannotCompile, Compiler, Library
from repertory.accelerate.compiler.fusion import fused
from repertory.accelerate.compiler.listing import listed
from repertory.accelerate.compiler.memory import Buffers, Memory
from repertory.accelerate.compiler.program import Program
from repertory.accelerate.trace import Trace, numbers_in
from repertory.accelerate.trees import mapped, tensors_in

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 3.0
"""Eager updates must have taken about as long as compiling does. A shorter run gains nothing."""
_REST = 4
"""After each trace, so many times its own time pass before the next. DQN needs dozens."""
_TIMED_UPDATES = 5
_COMPILER = Compiler()
"""A game has a trainer for each policy, and they take turns with it."""


class CompilingRecorder:
    """Holds what the variants of one trainer's update share: their buffers, and the time so far."""

    def __init__(self, at_once: bool) -> None:
        """`at_once` waits for the compiler, and so does not let the clock decide anything."""
        self.at_once = at_once
        self.buffers: Buffers = defaultdict(list)
        self.has_failed = False
        self.eager_seconds = 0.0
        self._due = 0.0

    @property
    def may_trace(self) -> bool:
        is_worth_it = self.eager_seconds > _PATIENCE_SECONDS
        return self.at_once or (is_worth_it and time.monotonic() > self._due)

    def rest(self, since: float) -> None:
        self._due = since + _REST * (time.monotonic() - since)

    def warm_up(self, work: Callable[[], Any]) -> Any:
        return work()

    def record(self, work: Callable[[], Any]) -> Callable[[], Any]:
        return _Variant(work, self)


class _Variant:
    """One variant of an update. It is traced once, and runs eagerly until it has been compiled."""

    def __init__(self, work: Callable[[], Any], recorder: CompilingRecorder) -> None:
        self._work, self._recorder = work, recorder
        self._trace: Trace | None = None
        self._program: Program | None = None
        self._is_settled = False
        self._eager_seconds: deque[float] = deque(maxlen=_TIMED_UPDATES)
        self._compiled_seconds: list[float] = []

    def __call__(self) -> Any:
        if not self._is_settled and not self._recorder.has_failed:
            if self._trace is not None:
                self._link(self._trace)
            elif self._recorder.may_trace:
                return self._traced()
        started = time.perf_counter()
        if self._program is None:
            update = self._work()
            seconds = time.perf_counter() - started
            self._eager_seconds.append(seconds)
            self._recorder.eager_seconds += seconds
            return update
        results = iter(self._program.run())
        self._judge(time.perf_counter() - started)
        return mapped(self._update, lambda _: next(results))

    def _traced(self) -> Any:
        started = time.monotonic()
        with Trace() as trace:
            self._update = self._work()
        self._trace = trace
        self._results = list(numbers_in(trace.refs(tensors_in(self._update))))
        self._steps = fused(listed(trace, self._results), trace.slots, self._results)
        self._library = Library({c.source for step in self._steps for c in step.calls if c.source})
        self._recorder.rest(started)
        return self._update

    def _link(self, trace: Trace) -> None:
        recorder = self._recorder
        try:
            if trace.obstacle:
                raise CannotCompile(trace.obstacle)
            is_loaded = _COMPILER.load(self._library, recorder.at_once)
        except CannotCompile as error:
            recorder.has_failed = True
            log.warning("Updates are not compiled, and so are slower, since %s.", error)
            return
        if not is_loaded:
            return
        memory = Memory(trace, self._steps, self._results, recorder.buffers)
        self._program = Program(self._steps, self._results, self._library, memory)
        log.info("The update now runs compiled")
        self._is_settled, self._trace, self._steps = True, None, []

    def _judge(self, seconds: float) -> None:
        """Drops a program that is slower. With many threads, torch's own operations can win."""
        timed = self._compiled_seconds
        if self._recorder.at_once or len(timed) == _TIMED_UPDATES:
            return
        timed.append(seconds)
        if len(timed) == _TIMED_UPDATES and min(timed) > max(self._eager_seconds, default=seconds):
            log.info("The compiled update is no faster, and is dropped")
            self._program = None
