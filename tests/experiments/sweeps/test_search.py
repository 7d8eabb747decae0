"""The search, with real Optuna, over runs whose scores follow from their settings."""

import math
import statistics

from repertory.config.draft import Draft
from repertory.config.limits import limits_in
from repertory.deploy.local.launcher import Resources
from repertory.experiments.sweeps.folder import SweepFolder
from repertory.experiments.sweeps.search import Search
from repertory.experiments.sweeps.space import read_space
from repertory.experiments.sweeps.sweep import Sweep, SweepObserver
from repertory.runs.results import Progress

SPACE = read_space(["algo.learning_rate=1e-6..1.0", "network.hidden=[8],[64, 64]"])
PLACE = {"env_steps": 1, "episodes": 1, "updates": 1, "steps_per_second": 1, "seconds_left": 1}


class Known(Sweep):
    """The best learning rate is 0.001."""

    def __init__(self, path, fails_at=None):
        folder, draft = SweepFolder(str(path), {"kind": "search"}), Draft.read("cartpole-ppo")
        super().__init__(draft, folder, Resources(), 1, SweepObserver(print, print, print))
        self.scores, self.fails_at = {}, fails_at

    def check(self, points):
        pass

    def train(self, name, point, seed, pause_at, should_stop):
        score = self.scores[name] = -abs(math.log10(point["algo.learning_rate"]) + 3)
        if len(self.scores) == self.fails_at:
            raise KeyboardInterrupt
        rest = {"mean_return": 0, "actors": 1, "bottleneck": "", "evaluation_return": score}
        any(should_stop(Progress(fraction=n / 10, **PLACE, **rest)) for n in range(10))
        return name

    def rank(self, name):
        return self.judging.rank({"mean_return": self.scores[name]})


class Limited(Known):
    """Only the first trial keeps a limit."""

    def rank(self, name):
        heat = 0 if name.startswith("trial=1,") else 2
        result = {"mean_return": heat, "episodes": 1, "info_sum": {"heat": heat}}
        return self.judging.rank(result | limits_in(result, {"heat": 1}))


def test_trial_that_keeps_its_limits_beats_any_that_does_not(tmp_path):
    assert Search(Limited(tmp_path), SPACE, [0]).run(2)[0] == "trial=1"
    assert Search(Limited(tmp_path), SPACE, [0]).run(3)[0] == "trial=1"


class Tempting(Known):
    """The higher the learning rate, the higher the score. Above `most`, it breaks a limit."""

    most = 1e-4

    def train(self, name, point, *_):
        self.scores[name] = point["algo.learning_rate"]
        return name

    def rank(self, name):
        rate = self.scores[name]
        result = {"mean_return": rate, "episodes": 1, "info_sum": {"heat": rate}}
        return self.judging.rank(result | limits_in(result, {"heat": self.most}))


def test_search_is_drawn_to_the_limit_and_not_beyond(tmp_path):
    sweep = Tempting(tmp_path)
    assert Search(sweep, SPACE, [0]).run(30).keeps_limits
    assert statistics.median(list(sweep.scores.values())[10:]) < 1e-3


def test_search_says_if_no_trial_keeps_its_limits(tmp_path):
    sweep = Tempting(tmp_path)
    sweep.most = 0
    best = Search(sweep, SPACE, [0]).run(3)
    assert not best.keeps_limits
    assert best.point["algo.learning_rate"] == min(sweep.scores.values())


def test_search_closes_in_prunes_and_goes_on_after_an_interruption(tmp_path, capsys):
    first = Known(tmp_path, fails_at=12)
    try:
        Search(first, SPACE, [0]).run(30)
    except KeyboardInterrupt:
        cut, *_ = (
            t for t in SweepFolder(str(tmp_path), {}).state["trials"] if t["state"] == "running"
        )
    second = Known(tmp_path)
    best = Search(second, SPACE, [0]).run(30).point

    trials = SweepFolder(str(tmp_path), {}).state["trials"]
    assert second.scores["trial=12,seed=0"] == first.scores[f"{cut['name']},seed=0"]
    assert (len(trials), "trial=1,seed=0" in second.scores) == (30, False)
    assert {trial["state"] for trial in trials} == {"complete", "pruned"}
    assert capsys.readouterr().out.count("is pruned") == sum(t["state"] == "pruned" for t in trials)
    assert 3e-4 < best["algo.learning_rate"] < 3e-3
    assert best["network.hidden"] in ([8], [64, 64])
