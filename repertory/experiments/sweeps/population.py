"""Population-based training (Jaderberg et al. 2017), in rounds.

After each, the worst quarter go on from checkpoints of the best, with those members' settings
nudged. Each keeps its own folder, counters and replay buffer.
"""

import dataclasses
import random
import threading

from repertory.config.limits import Standing
from repertory.config.measures import Rank
from repertory.errors import InputError
from repertory.experiments.sweeps.grid import corners
from repertory.experiments.sweeps.space import Point, Space
from repertory.experiments.sweeps.sweep import Best, Sweep
from repertory.runs.checkpoint import load_checkpoint, save_latest, starting_point
from repertory.runs.folder import RunFolder
from repertory.runs.mirror import working_folder


class PopulationTraining:
    def __init__(self, sweep: Sweep, space: Space, size: int, rounds: int, seed: int) -> None:
        self._sweep, self._space, self._rounds, self._seed = sweep, space, rounds, seed
        self._names = [f"member={number + 1}" for number in range(size)]
        first = {"settings": first_points(space, size, seed), "copies": [], "is_copied": True}
        self._history = sweep.folder.state.setdefault("rounds", [first])

    def run(self) -> Best | None:
        """Trains all rounds, and returns the member that ends best, with its last settings."""
        configs = self._sweep.check(corners(self._space), must_resume=True)
        budgets = {(c.get("steps"), c.get("episodes"), c.get("seconds")) for c in configs}
        steps, *others = budgets.pop()
        if budgets or not steps or any(others):
            raise InputError("A population's rounds divide --steps. Give it as the only budget.")
        self._sweep.folder.save()
        while True:
            if not self._history[-1]["is_copied"]:
                self._copy()
            is_last = len(self._history) == self._rounds
            self._train(None if is_last else steps * len(self._history) // self._rounds)
            # Between rounds, it is the latest weights that are copied.
            ranks = [self._sweep.rank(name, of_latest=not is_last) for name in self._names]
            if not max(ranks).is_measured:
                return None
            if is_last:
                best = ranks.index(max(ranks))
                point = self._history[-1]["settings"][best]
                return Best(self._names[best], point, Standing(*ranks[best].limits).is_kept)
            self._plan(ranks)

    def _train(self, pause_at: int | None) -> None:
        def train(member: int) -> None:
            point, seed = self._history[-1]["settings"][member], member_seed(self._seed, member)
            self._sweep.train(self._names[member], point, seed, pause_at, changeable=point)

        self._sweep.each(train, range(len(self._names)))

    def _plan(self, ranks: list[Rank]) -> None:
        """Saves the next round before any checkpoint is replaced, so a crash loses nothing."""
        rng = random.Random(f"{self._seed} {len(self._history)}")
        order = sorted(range(len(ranks)), key=ranks.__getitem__)
        quarter = max(len(order) // 4, 1)
        settings = list(self._history[-1]["settings"])
        copies = []
        for worse in order[:quarter]:
            better = rng.choice(order[-quarter:])
            if ranks[better] > ranks[worse]:
                settings[worse] = {
                    key: self._space[key].nudged(value, is_up=rng.random() < 0.5)
                    for key, value in settings[better].items()
                }
                copies.append([self._names[better], self._names[worse]])
        self._history.append({"settings": settings, "copies": copies, "is_copied": False})
        self._sweep.folder.save()

    def _copy(self) -> None:
        sweep, current = self._sweep, self._history[-1]
        for better, worse in current["copies"]:
            parts = load_checkpoint(sweep.folder.place(better), "latest").parts
            place, tell = sweep.folder.place(worse), sweep.observer.on_notice
            with working_folder(place, False, tell, threading.Event()) as path:
                folder = RunFolder(path)
                if own := starting_point(folder):
                    save_latest(dataclasses.replace(own, parts=parts), folder)
                    tell(f"Round {len(self._history)}: {worse} goes on from {better}.")
        current["is_copied"] = True
        sweep.folder.save()


def first_points(space: Space, size: int, seed: int) -> list[Point]:
    """Returns a Latin hypercube: points that are spread evenly along each key."""
    rng = random.Random(seed)
    places = {key: rng.sample(range(size), size) for key in space}
    return [{k: space[k].at((places[k][i] + 0.5) / size) for k in space} for i in range(size)]


def member_seed(seed: int, member: int) -> int:
    return 1000 * seed + member
