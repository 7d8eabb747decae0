"""Applies a plan's transforms, each to the lanes of every policy that learns."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from repertory.accelerate.trees import tensors_in
from repertory.agent.acting import State, restore, snapshot
from repertory.agent.plan import AgentPlan, Plan
from repertory.config.measures import INFO
from repertory.errors import InputError
from repertory.experience.moments import running_sums
from repertory.experience.rows import IDLE, MARKED, Array, Rows, is_step
from repertory.extend.batch import Batch, TeamBatch
from repertory.extend.interface import Clock, Update
from repertory.extend.transform import Start, Transform, TransformSpec
from repertory.system.user_code import users_code


@dataclass(frozen=True)
class _Applied:
    """One transform's instance for one policy."""

    spec: TransformSpec
    transform: Transform
    lone: AgentPlan
    policy_number: int

    def call(self, hook: str, *arguments: Any) -> Any:
        reference = self.spec.reference
        with users_code(f"{reference}.{hook}") if reference else nullcontext():
            return getattr(self.transform, hook)(*arguments)

    def refuse(self, hook: str, problem: str) -> InputError:
        return InputError(f"{self.spec.reference or self.spec.name}.{hook} {problem}.")


class Transforms:
    """The instances that serve one learner, or some streams that step together."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._applied = [
            _Applied(spec, transform, lone, number)
            for number, lone in enumerate(plan.lone_plans)
            for spec, transform in lone.new_transforms()
        ]

    def __getitem__(self, name: str) -> Transform:
        """The first policy's."""
        return next(each.transform for each in self._applied if each.spec.name == name)

    def check(self, is_new: bool) -> None:
        for each in self._having("check"):
            each.call("check", each.lone, is_new)

    # On an actor.

    def store_numbers(self, rows: Rows, numbers: Array) -> None:
        """Fills the columns `info/KEY` from each step's numbers, [streams, rows, keys].

        An agent that waits for its turn gathers them in its last row, as it does its rewards.
        """
        lanes = self._plan.lanes(rows)
        for own in lanes:
            stands_for_last = (own["flags"].T & IDLE != 0).astype(np.float64)
            stands_for_last[0] = 1
            by_lane = numbers.repeat(len(own) // len(rows), axis=0)
            for key, column in zip(self._plan.info_keys, by_lane.T, strict=True):
                gathered = own[INFO + key][:, 0]
                own[INFO + key] = running_sums(column, stands_for_last.copy(), gathered).T
        self._plan.store_fields(lanes, rows)

    def on_rows(self, rows: Rows) -> None:
        self._fill(rows, self._having("on_rows"), "on_rows")

    def on_segments(self, segments: Rows, rng: np.random.Generator | None = None) -> None:
        """Without `rng`, random numbers follow from the rows, as lockstep needs."""
        if applied := self._having("on_segments"):
            rng = rng or np.random.default_rng(zlib.crc32(segments.tobytes()))
            self._fill(segments, applied, "on_segments", rng)

    def fill_log(self, rows: Rows, rng: np.random.Generator) -> None:
        """Gives logged episodes, [1, rows], the fields that an actor would have filled in."""
        having_fields = [each for each in self._having("on_rows") if each.transform.fields]
        self._fill(rows, having_fields, "on_rows")
        self.on_segments(rows, rng)

    def samples(self, segments: Rows, new_rows: slice) -> dict[str, Array]:
        """For each of the normaliser's statistics, its values at the steps among the new rows."""
        if not self._plan.moment_sizes:
            return {}
        lanes = [own[:, new_rows] for own in self._plan.lanes(segments)]
        samples = observation_samples(self._plan, lanes)
        for each in reversed(self._having("samples")):  # Where two give one name, the first counts.
            given = each.call("samples", _read_only(lanes[each.policy_number]))
            if not isinstance(given, Mapping):
                raise each.refuse("samples", "must return a dict")
            samples |= {each.lone.prefix + name: values for name, values in given.items()}
        return samples

    # On a learner.

    def start(self, start_for: Callable[[AgentPlan, int], Start]) -> None:
        """`start_for` is given each lone plan, and its number."""
        for each in self._applied:
            start = start_for(each.lone, each.policy_number)
            each.call("on_start", start)
            each.transform.to(start.device)

    def batch(
        self, windows: Rows, weights: Array, device: torch.device, rng: np.random.Generator
    ) -> Batch | TeamBatch:
        lanes = self._plan.lanes(windows)
        for each in self._having("on_windows"):
            before = lanes[each.policy_number]
            after = each.call("on_windows", _read_only(before), rng)
            if not isinstance(after, np.ndarray) or after.shape != before.shape:
                raise each.refuse("on_windows", "must return as many rows as it was given")
            lanes[each.policy_number] = after
        return self._plan.batch(windows, lanes, weights, device)

    def on_batch(self, batch: Any, clock: Clock) -> Any:
        """Evolution's batch is a tensor of scores, and has no transforms."""
        if not (applied := self._having("on_batch")):
            return batch
        own = list(batch.policies)
        for each in applied:
            before = own[each.policy_number]
            after = each.call("on_batch", before, clock)
            if each.spec.reference and not _are_alike(after, before):
                problem = "must return a Batch whose tensors keep their shapes and dtypes"
                raise each.refuse("on_batch", problem)
            # A network of the transform's own must not get the update's gradients.
            own[each.policy_number] = replace(after, reward=after.reward.detach())
        return batch.with_policies([replace(each, fields={}) for each in own])

    def after_update(self, update: Update, clock: Clock) -> None:
        for each in self._having("after_update"):
            each.call("after_update", update, clock)

    def on_evaluation(self, result: Mapping[str, Any]) -> None:
        for each in self._having("on_evaluation"):
            each.call("on_evaluation", result)

    @property
    def metrics(self) -> dict[str, Tensor]:
        has_several = len(self._plan.lone_plans) > 1
        return {
            f"{each.lone.name}/{name}" if has_several else name: value
            for each in self._applied
            for name, value in each.transform.metrics.items()
        }

    def snapshot(self) -> dict[str, State]:
        """A checkpoint's part for each transform that has any state."""
        parts: dict[str, State] = {}
        for each in self._applied:
            for name, array in snapshot(each.transform).items():
                parts.setdefault(each.spec.name, {})[each.lone.prefix + name] = array
        return parts

    def restore(self, parts: Mapping[str, State]) -> None:
        for each in self._applied:
            # A built-in one may keep state only beside transforms that a resume has removed.
            has_state = each.spec.reference or each.transform.state_dict()
            if has_state and each.spec.name in parts:
                try:
                    restore(each.transform, under(each.lone.prefix, parts[each.spec.name]))
                except RuntimeError as error:
                    name = each.spec.reference or each.spec.name
                    raise InputError(
                        f"The saved state of {name} does not fit what __init__ and "
                        f"on_start build. Build all of it there, as it was. {error}"
                    ) from None

    def _having(self, hook: str) -> list[_Applied]:
        return [each for each in self._applied if each.transform.has_hook(hook)]

    def _fill(self, rows: Rows, applied: list[_Applied], hook: str, *arguments: Any) -> None:
        """Scores are taken from these rows, so a hook may write to nothing but its own fields."""
        if not applied:
            return
        lanes = self._plan.lanes(rows)
        for each in applied:
            own = lanes[each.policy_number]
            before = dict(_other_columns(own, each.transform))
            each.call(hook, own, *arguments)
            for name, content in _other_columns(own, each.transform):
                if content != before[name]:
                    cure = "Change that in on_windows or on_batch"
                    raise each.refuse(hook, f"changed {name}, which is not its own field. {cure}")
        self._plan.store_fields(lanes, rows)


def observation_samples(plan: Plan, lanes: list[Rows]) -> dict[str, Array]:
    """The observations that are normalised, at the steps of each policy's lanes."""
    samples: dict[str, Array] = {}
    for lone, own in zip(plan.lone_plans, lanes, strict=True):
        rows = own.T
        steps = is_step(rows["flags"])
        samples |= {lone.prefix + name: rows[name][steps] for name in lone.normalized_fields}
    return samples


def under(prefix: str, state: State) -> State:
    """The arrays whose names start with the prefix, by the rest of their names."""
    return {name.removeprefix(prefix): a for name, a in state.items() if name.startswith(prefix)}


def _read_only(rows: Rows) -> Rows:
    view = rows.view()
    view.flags.writeable = False
    return view


def _are_alike(after: object, before: Batch) -> bool:
    def form(batch: Batch) -> list[object]:
        return [(x.shape, x.dtype) for x in tensors_in(replace(batch, fields={}))]

    return isinstance(after, Batch) and form(after) == form(before)


def _other_columns(rows: Rows, transform: Transform) -> Iterator[tuple[str, bytes]]:
    own = {field.name for field in transform.fields}
    for name in rows.dtype.names or ():
        if name not in own:
            column = rows[name] | MARKED if name == "flags" else rows[name]
            yield name, column.tobytes()
