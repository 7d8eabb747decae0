"""Keeps the episodes of an evaluation as rows. docs/reference/formats.md has the layout."""

from dataclasses import replace

import numpy as np

from repertory.envs.games.joint_rows import agent_flags
from repertory.envs.step.copies import Copies
from repertory.evaluation.play import Scores
from repertory.experience.rows import CUT, FINAL, STEP, TRUNCATED, Array, Field, Rows
from repertory.spaces.agent import MASK, Spaces
from repertory.spaces.game import ACTS, FLAGS, column


class Recording:
    """Records one agent's episodes for `play`. Only those that are then kept reach `arrays`."""

    def __init__(self, spaces: Spaces) -> None:
        self._spaces = spaces
        self._observations, self._actions = self._fields()
        fields = [
            *self._observations,
            *self._actions,
            Field("reward", "float32"),
            Field("flags", "uint8"),
        ]
        self._dtype = np.dtype([(field.name, field.dtype, field.shape) for field in fields])
        self._pending: Rows = np.zeros(0, self._dtype)
        self._playing: list[bytearray] = []
        self._ended: dict[int, bytearray] = {}
        self._kept = bytearray()
        self._sizes: list[int] = []

    def begin(self, copies: Copies) -> None:
        self._pending = self._newest(copies)
        self._playing = [bytearray() for _ in range(len(copies))]

    def act(self, actions: Array) -> None:
        for name, part in self._spaces.by_leaf(actions).items():
            self._pending[name] = part

    def see(self, copies: Copies, moved: Array) -> None:
        steps = self._pending[moved]
        steps["reward"] = copies.reward[moved]
        steps["flags"] |= STEP
        for copy, step in zip(np.flatnonzero(moved), steps, strict=True):
            self._playing[copy] += step.tobytes()
        self._pending[moved] = self._newest(copies)[moved]

    def end(self, copy: int, episode: int, is_cut: bool) -> None:
        steps, last = self._playing[copy], self._pending[copy : copy + 1]
        for field in self._actions:
            last[field.name] = 0
        if not last["flags"][0] & FINAL:
            last["flags"] |= (TRUNCATED | CUT) if is_cut else TRUNCATED
            self._stop(steps, last)
        steps += last.tobytes()
        self._ended[episode] = steps

    def keep(self) -> None:
        """Adds the episodes that have ended, in the order of their seeds."""
        for episode in sorted(self._ended):
            self._kept += self._ended[episode]
            self._sizes.append(len(self._ended.pop(episode)) // self._dtype.itemsize)

    def arrays(self, scores: Scores) -> dict[str, Array]:
        rows, spaces = np.frombuffer(self._kept, self._dtype), self._spaces
        sizes = np.array(self._sizes[: len(scores.returns)], np.int64)
        return {
            **{name: rows[name][: sizes.sum()] for name in self._dtype.names or ()},
            "episodes/start": sizes.cumsum() - sizes,
            "episodes/length": sizes - 1,
            "episodes/seed": np.array(scores.seeds, np.int64),
            "episodes/return": np.array(scores.returns, np.float64),
            "spaces": np.array(spaces.json),
        }

    def _fields(self) -> tuple[list[Field], list[Field]]:
        """Returns the fields of an observation, whose stack stays whole, and of an action."""
        masks = [field for field in self._spaces.stored_fields if field.name == MASK]
        observations = [*(leaf.field for leaf in self._spaces.leaves), *masks]
        return observations, [leaf.field for leaf in self._spaces.action_leaves]

    def _stop(self, steps: bytearray, last: Rows) -> None:
        """Completes the last row of an episode that the evaluation itself ends."""

    def _newest(self, copies: Copies) -> Rows:
        rows = np.zeros(len(copies), self._dtype)
        for field in self._observations:
            rows[field.name] = copies.observations[field.name]
        rows["flags"] = copies.flags
        return rows


class GameRecording(Recording):
    def act(self, actions: Array) -> None:
        for agent, action in enumerate(self._spaces.each_for_env(actions)):
            acts = self._pending[FLAGS][:, agent] & ACTS != 0
            for name, part in self._spaces.members[agent].by_leaf(action).items():
                self._pending[column(agent, name)][acts] = part[acts]

    def arrays(self, scores: Scores) -> dict[str, Array]:
        return super().arrays(scores) | {"agents/names": np.array(self._spaces.names)}

    def _fields(self) -> tuple[list[Field], list[Field]]:
        actions = [
            replace(leaf.field, name=column(agent, leaf.name))
            for agent, own in enumerate(self._spaces.members)
            for leaf in own.action_leaves
        ]
        return list(self._spaces.stored_fields), actions

    def _stop(self, steps: bytearray, last: Rows) -> None:
        """Gives the agents the flags that the game's own time limit would have."""
        previous = np.frombuffer(steps[-last.nbytes :] or bytes(last.nbytes), self._dtype)
        before, flags = previous[FLAGS][0], last[FLAGS][0]
        for agent in np.flatnonzero(flags & FINAL == 0):
            flags[agent] = agent_flags(int(before[agent]), may_act=False, end=TRUNCATED)
