"""Keeps the episodes of an evaluation as rows. docs/export.md has the layout."""

import numpy as np

from repertory.envs.copies import Copies
from repertory.envs.joint_rows import agent_flags
from repertory.envs.play import Scores
from repertory.experience.rows import CUT, FINAL, STEP, TRUNCATED, Array, Field, Rows
from repertory.spaces.agent import MASK, Spaces
from repertory.spaces.game import ACTS, FLAGS, TeamSpaces, column


class Recording:
    """A recorder of `play`. Only what is kept, after a call of that is over, reaches `arrays`."""

    def __init__(self, spaces: Spaces) -> None:
        self._spaces = spaces
        self._shown, self._actions = _shown_fields(spaces), _action_fields(spaces)
        fields = [*self._shown, *self._actions, Field("reward", "float32"), Field("flags", "uint8")]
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
        rows, spaces = self._pending, self._spaces
        if not isinstance(spaces, TeamSpaces):
            rows["action"] = actions
            return
        for agent, action in enumerate(spaces.each_for_env(actions)):
            acts = rows[FLAGS][:, agent] & ACTS != 0
            rows[column(agent, "action")][acts] = action[acts]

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
            last["flags"] |= TRUNCATED | CUT * is_cut
            if isinstance(self._spaces, TeamSpaces):
                previous = steps[-last.nbytes :] or bytes(last.nbytes)
                _stop_agents(np.frombuffer(previous, self._dtype)[FLAGS][0], last[FLAGS][0])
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
            **({"agents/names": np.array(spaces.names)} if isinstance(spaces, TeamSpaces) else {}),
        }

    def _newest(self, copies: Copies) -> Rows:
        rows = np.zeros(len(copies), self._dtype)
        for field in self._shown:
            rows[field.name] = copies.observations[field.name]
        rows["flags"] = copies.flags
        return rows


def _stop_agents(before: Array, flags: Array) -> None:
    """Gives them the flags that the game's own time limit would have."""
    for agent in np.flatnonzero(flags & FINAL == 0):
        flags[agent] = agent_flags(int(before[agent]), may_act=False, end=TRUNCATED)


def _shown_fields(spaces: Spaces) -> list[Field]:
    if isinstance(spaces, TeamSpaces):
        return list(spaces.stored_fields)
    # A stack of frames stays whole, so that each row is what the policy was shown.
    masks = [field for field in spaces.stored_fields if field.name == MASK]
    return [*(leaf.field for leaf in spaces.leaves), *masks]


def _action_fields(spaces: Spaces) -> list[Field]:
    actions = {"action": spaces.action}
    if isinstance(spaces, TeamSpaces):
        actions = {column(agent, "action"): own.action for agent, own in enumerate(spaces.members)}
    return [Field(name, str(space.dtype), space.shape or ()) for name, space in actions.items()]
