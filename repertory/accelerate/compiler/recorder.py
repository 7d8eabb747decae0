"""Decides when an update on a CPU is compiled, and whether that has paid."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from repertory.accelerate.compiler.cache import CannotCompile, Compiler, Library
from repertory.accelerate.compiler.fusion import fused
from repertory.accelerate.compiler.listing import listed
from repertory.accelerate.compiler.memory import Buffers, Memory
from repertory.accelerate.compiler.program import Program
from repertory.accelerate.compiler.rehearsal import Rehearsal
from repertory.accelerate.garbage import uncollected
from repertory.accelerate.trace import Trace, numbers_in
from repertory.accelerate.trees import mapped, tensors_in

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 3.0
"""Eager updates must have taken about as long as compiling does. A shorter run gains nothing."""
_REST = 4
"""After each trace, so many times its own time pass before the next. DQN needs dozens."""
_TIMED_UPDATES = 5
_TOLERANCE = 1.25
"""The eager time is the least of many more, and a busy machine slows any few."""
_COMPILER = Compiler()
"""A game has a trainer for each policy, and they take turns with it."""


class CompilingRecorder:
    """Holds what the variants of one trainer's update share: their buffers, and the time so far."""

    def __init__(self, at_once: bool, warns: bool = True) -> None:
        """`at_once` waits for the compiler, and so does not let the clock decide anything."""
        self.at_once = at_once
        self.buffers: Buffers = defaultdict(list)
        self.has_failed = False
        self.eager_seconds = 0.0
        self._due = 0.0
        self._level = logging.WARNING if warns else logging.DEBUG

    @property
    def may_trace(self) -> bool:
        is_worth_it = self.eager_seconds > _PATIENCE_SECONDS
        return self.at_once or (is_worth_it and time.monotonic() > self._due)

    def rest(self, since: float) -> None:
        self._due = since + _REST * (time.monotonic() - since)

    @contextmanager
    def falling_back(self) -> Iterator[None]:
        """No failure of the compiler's may end a run."""
        try:
            yield
        except Exception as error:
            self.has_failed = True
            cause = error if isinstance(error, CannotCompile) else f"compiling failed ({error!r})"
            log.log(self._level, "Updates are not compiled, and so are slower, since %s.", cause)

    def warm_up(self, work: Callable[[], Any]) -> Any:
        return work()

    def record(self, work: Callable[[], Any]) -> Callable[[], Any]:
        return _Variant(work, self)


class _Variant:
    """One variant of an update. It is traced once, and runs eagerly until it has been compiled."""

    def __init__(self, work: Callable[[], Any], recorder: CompilingRecorder) -> None:
        self._work, self._recorder = work, recorder
        self._is_traced = False
        self._draft: _Draft | None = None
        self._program: Program | None = None
        # By the number of threads.
        self._least_eager: dict[int, float] = {}
        self._compiled_seconds: defaultdict[int, list[float]] = defaultdict(list)

    def __call__(self) -> Any:
        if self._program:
            started = time.perf_counter()
            results = iter(self._program.run())
            self._judge(time.perf_counter() - started)
            return mapped(self._update, lambda _: next(results))
        if self._recorder.has_failed:
            return self._work()
        if not self._is_traced and self._recorder.may_trace:
            return self._traced()
        rehearsed = None
        with self._recorder.falling_back():
            rehearsed = self._draft and self._draft.rehearsed(self._recorder)
        if not rehearsed:
            return self._eager()
        (program, rehearsal), update, self._draft = rehearsed, self._eager(), None
        with self._recorder.falling_back():
            if not rehearsal.agrees(tensors_in(update)):
                raise CannotCompile("the compiled code gave other results")
            self._program = program
            log.info("Compiled code now runs in place of torch")
        return update

    def _eager(self) -> Any:
        started, threads = time.perf_counter(), torch.get_num_threads()
        update = self._work()
        seconds = time.perf_counter() - started
        self._least_eager[threads] = min(seconds, self._least_eager.get(threads, seconds))
        self._recorder.eager_seconds += seconds
        return update

    def _traced(self) -> Any:
        started, self._is_traced = time.monotonic(), True
        with uncollected():  # A trace makes many objects, and no garbage.
            with Trace() as trace:
                self._update = self._work()
            with self._recorder.falling_back():
                self._draft = _Draft(trace, self._update)
        self._recorder.rest(started)
        return self._update

    def _judge(self, seconds: float) -> None:
        """Drops a program that is slower, as it can be where torch's own products are better."""
        threads = torch.get_num_threads()
        timed = self._compiled_seconds[threads]
        if self._recorder.at_once or len(timed) == _TIMED_UPDATES:
            return
        timed.append(seconds)
        eager = self._least_eager.get(threads, math.inf)
        if len(timed) == _TIMED_UPDATES and min(timed) > _TOLERANCE * eager:
            log.info("The compiled code is slower, and is dropped")
            self._program = None


class _Draft:
    """A trace whose kernels are known, and may not have been compiled yet."""

    def __init__(self, trace: Trace, update: Any) -> None:
        self._trace, self._results = trace, [*numbers_in(trace.refs(tensors_in(update)))]
        if trace.obstacle:
            raise CannotCompile(trace.obstacle)
        self._steps = fused(listed(trace, self._results), trace, self._results)
        self._library = Library({c.source for step in self._steps for c in step.calls if c.source})

    def rehearsed(self, recorder: CompilingRecorder) -> tuple[Program, Rehearsal] | None:
        """None while the compiler is at work."""
        if not _COMPILER.load(self._library, waits=recorder.at_once):
            return None
        with uncollected():
            memory = Memory(self._trace, self._steps, self._results, recorder.buffers)
            program = Program(self._steps, self._results, self._library, memory)
        return program, Rehearsal(program)
