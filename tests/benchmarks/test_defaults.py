"""The results of `python -m benchmarks defaults`: which count, and what the page says of them."""

import dataclasses
import os

import pytest

from benchmarks.defaults import control, exploring, page, runner, spare
from benchmarks.defaults.jobs import Job
from benchmarks.defaults.settings import differences, todays_settings
from benchmarks.defaults.store import Store
from benchmarks.defaults.suites import stratified_mean, suite
from benchmarks.defaults.training import binned

FIRST, SECOND = (Job(name, {"env": "CartPole-v1", "algo": "ppo"}) for name in ("first", "second"))
BOTH = suite("both", "Both", [FIRST, SECOND], 0.5, units=[10, 100])


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "results", tmp_path / "scratch")


@pytest.fixture(scope="module")
def today():
    return todays_settings(FIRST, 0)


def result(job, seed, score=1.0, **more):
    usual = {"job": job.name, "seed": seed, "score": score, "keys": job.keys, "settings": {}}
    usual |= {"commit": "abc1234", "finished": "2026-01-01", "processor": "Z80", "cpu_minutes": 30}
    return usual | {"curve": [[1000, 0.0]], "updates_per_step": 7.96} | more


def results(job, *scores):
    return [result(job, seed, score) for seed, score in enumerate(scores)]


def changed(settings, section, **keys):
    return settings | {section: settings[section] | keys}


def test_page_is_what_the_result_files_give():
    """If it is not, run `python -m benchmarks defaults --draw`."""
    text = page.PAGE.read_text()
    assert page.redrawn(text, page.found_in(Store())) == text


def test_drawing_replaces_only_the_region_and_names_each_commit(store):
    job = control.PPO["cheetah-run"]
    store.write(job, result(job, 0, 512.3))
    store.write(job, result(job, 2, 1234.5678, commit="def5678"))
    text = page.redrawn(f"Before\n{page.START}Outdated\n{page.END}After", page.found_in(store))
    assert text.startswith("Before\n")
    assert text.endswith("After")
    assert "Outdated" not in text
    assert "| 512; -; 1,235 |" in text
    assert "**not of one commit**: 1 of abc1234, 1 of def5678. They took 1.0 CPU-hours" in text


def test_interval_is_over_seeds_within_each_task():
    # The means' variances are 1/3 and 4/3. That gives 25/17 × 2 degrees of freedom, so 2.
    mean, half_width = stratified_mean([[1, 2, 3], [100, 102, 104]])
    assert mean == 52
    assert half_width == pytest.approx(4.303 * (5 / 3) ** 0.5 / 2)
    assert stratified_mean([[1, 1, 1], [3, 3, 3]]) == (2, 0)


def test_suite_is_judged_by_its_mean_share():
    # Each share's mean has a variance of 0.01 / 3, so the half-width is 2.776 × 0.0408.
    found = {FIRST: results(FIRST, 1, 2, 3), SECOND: results(SECOND, 60, 70, 80)}
    assert dataclasses.astuple(page.outcome(BOTH, found)) == ("0.45 ± 0.11", False)
    found[FIRST] = results(FIRST, 3, 4, 5)
    assert page.outcome(BOTH, found).is_met is True


def test_row_with_missing_runs_names_them_and_has_no_verdict():
    outcome = page.outcome(BOTH, {FIRST: results(FIRST, 99, 99), SECOND: []})
    assert outcome.text == "Missing: seed 2 of `first`; seeds 0, 1, 2 of `second`"
    assert outcome.is_met is None


@pytest.mark.parametrize(
    ("fast", "slow", "text", "is_met"),
    [
        (40_000, 20_000, "0.50×", True),
        (40_000, 30_000, "0.75×", False),
        (40_000, None, "Not reached", False),
        (None, 50_000, "Under 0.50×", True),
        (None, 70_000, "Under 0.70×", None),
    ],
)
def test_slow_simulator_is_judged_by_the_first_evaluation_at_the_score(fast, slow, text, is_met):
    row, found = spare.ROWS[0], {}
    for job, steps in zip(row.jobs, (fast, slow), strict=True):
        reaching = [[steps, 500], [steps + 2500, 600]] if steps else []
        found[job] = [result(job, 0, curve=[[2500, 499], *reaching])]
    outcome = page.outcome(row, found)
    assert (outcome.text, outcome.is_met) == (f"{text}, at 8.0 updates a step", is_met)


@pytest.mark.parametrize(
    ("helped", "is_met"), [((9, 8, 9), True), ((9, 4, 5), False), ((0, 0, 1), False)]
)
def test_method_is_confirmed_only_by_a_gain_beyond_the_noise(helped, is_met):
    row = exploring.ROWS[0]
    found = {row.jobs[0]: results(row.jobs[0], *helped), row.jobs[1]: results(row.jobs[1], 4, 5, 4)}
    assert page.outcome(row, found).is_met is is_met


def test_stale_results_are_set_aside_and_queued_seed_by_seed(store, today):
    store.write(FIRST, result(FIRST, 0, settings=changed(today, "algo", passes=99)))
    store.write(FIRST, result(FIRST, 1, settings=today))
    store.write(FIRST, result(FIRST, 2, settings=today, keys={"env": "Acrobot-v1"}))
    runner.set_aside_stale(store, FIRST)
    queued = [(job.name, seed) for job, seed in runner.pending(store, [FIRST, SECOND], (0, 1, 2))]
    assert queued == [("first", 0), ("second", 0), ("second", 1), ("first", 2), ("second", 2)]
    assert {path.name for path in store.scratch.glob("stale/*")} == {"first-0.json", "first-2.json"}


def test_new_key_makes_a_result_stale_only_if_it_changes_the_run(today):
    older = today | {"replay": {k: v for k, v in today["replay"].items() if k != "prioritized"}}
    assert differences(older, today) == []
    assert differences(older, changed(today, "replay", prioritized=True)) == ["replay.prioritized"]
    assert "algo.removed" in differences(changed(today, "algo", removed=1), today)[0]


def test_page_does_not_mix_settings(store, today):
    store.write(FIRST, result(FIRST, 0, settings=changed(today, "algo", passes=99)))
    store.write(FIRST, result(FIRST, 1, settings=today, finished="2026-01-02"))
    store.write(FIRST, result(FIRST, 2, settings=today))
    assert [each["seed"] for each in page.counted(store, FIRST)] == [1, 2]


def test_failed_run_is_reported_and_the_queue_goes_on_with_one_core_each(store, monkeypatch):
    def measured(job, seed, out):
        if job is FIRST:
            raise RuntimeError("It broke.")
        return result(job, seed, len(os.sched_getaffinity(0)))

    monkeypatch.setattr(runner, "measured", measured)
    assert runner.run_queue(store, [FIRST, SECOND], [0, 1], together=1) == ["first-0", "first-1"]
    assert [(each["seed"], each["score"]) for each in store.read(SECOND)] == [(0, 1), (1, 1)]


def test_curve_has_the_means_of_each_twentieth_of_the_run():
    ends = [(10, 1), (50, 3), (60, 10), (1000, 7)]
    episodes = [{"env_steps": steps, "return": total} for steps, total in ends]
    assert binned(episodes) == [(30, 2), (60, 10), (1000, 7)]
