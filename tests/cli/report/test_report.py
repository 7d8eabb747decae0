"""`repertory report`, on runs whose untrained residual policy opens a valve by exactly 1."""

import html
import json
import re
import shutil
from pathlib import Path

import pytest

from repertory.config import trust
from repertory.experiments.plots import figure
from repertory.runs.checkpoint import save_latest
from repertory.runs.folder import RunFolder
from repertory_learner.training import Training
from tests import report_toys as toys
from tests.browser import browser
from tests.builders import CPU, plan_for
from tests.cli.folders import recorded, scored

VALVE, FIXED = (f"{toys.__file__}:{name}" for name in ("Valve", "fixed"))
WASTE = {"evaluation__measure": "info_sum/waste", "evaluation__minimize": True}
ROOT = Path(__file__).parents[3]


def stored(path, kwargs=None, summary=None, warnings=(), **keys):
    keys = {"controller": {"id": FIXED, "residual": 0.5}, "network__hidden": [4]} | keys
    plan = plan_for(VALVE, kwargs, algo__name="ppo", **keys)
    (folder := RunFolder(Path(path))).create()
    folder.settle(plan.config.model_dump(mode="json"), plan.spaces.json, None, warnings)
    save_latest(Training(plan, CPU).checkpoint(), folder)
    folder.write_summary({"status": "finished", **(summary or {})})
    return folder


def against(opening):
    return ["--set", f"controller.kwargs.opening={opening}"]


@pytest.fixture
def report(command, monkeypatch):
    """Gives the page's text. Drawing takes most of a report's time, and is tested in a browser."""
    monkeypatch.setattr(figure, "rendered", lambda draw, kind: b"")

    def text_of(*arguments):
        command("report", *arguments, "--out", "page.html")
        body = Path("page.html").read_text().partition("<body>")[2]
        return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", body)).split())

    return text_of


def test_policy_is_paired_with_the_controller_on_its_own_measure_and_in_each_scenario(report):
    scenarios = {"leaky": {"env.kwargs.leak": 1}}
    stored("run", constraints={"waste": 3}, evaluation__scenarios=scenarios, **WASTE)
    text = report("run", "--episodes", 10, *against(2))
    assert "Better than the controller, and keeps a limit that the controller breaks" in text
    assert "where less is better. The policy did better in 10 of 10 episodes." in text
    assert "waste 3 2 ± 0 kept 4 ± 0 broken" in text
    # The seeds move the returns by hundreds, and pairing takes that out.
    assert "return 402.0 ± 213.3 404.0 ± 213.3 -2 ± 0 lower" in text
    assert "leaky env.kwargs.leak=1 4 ± 0 8 ± 0 -4 ± 0 Scores better" in text
    assert "Scenario leaky: Scores better than the controller, but breaks a limit." in text


def test_failed_episodes_reach_the_verdict_and_their_errors_show_no_secret(report, monkeypatch):
    monkeypatch.setenv("VALVE_KEY", "hunter2-of-the-plant")
    kwargs = {"api_key": {"$env": "VALVE_KEY"}}
    stored("run", kwargs, {"warnings": ["No answer from redis://me:swordfish@plant/0"]})
    text = report("run", "--episodes", 5, *against(0), "--set", "env.kwargs.fails_above=0.5")
    assert "fails more often" in text
    assert "5 episodes, 1 failed" in text
    assert "the server refuses (hidden)" in text
    assert "redis://me:(hidden)@plant/0" in text
    assert not re.search("hunter2|swordfish", Path("page.html").read_text())


def test_seeds_are_judged_together_and_settings_are_ranked_by_task(report):
    for seed in (1, 2):
        stored(f"runs/tight-{seed}", seed=seed, **WASTE)
    stored("runs/leaky", {"leak": 1}, **WASTE)
    recorded("runs/other", [scored(100, 7.5)], env="Pendulum-v1")
    recorded("runs/unreadable").config.write_text("{")
    text = report("runs", "--episodes", 3)
    assert "ppo (env.kwargs.leak=1)" not in text.partition("ranks first of 2")[0]
    assert re.search(r"\(no env.kwargs.leak\) 2 2 ± 0 .* \(env.kwargs.leak=1\) 1 4 ± 0", text)
    assert "Their environments differ in env.kwargs.leak" in text
    assert "Scores 7.5 (return)" in text
    assert re.search(r"missing from this report \S*runs/unreadable", text)


def test_slow_simulator_plays_as_many_episodes_as_its_run_could_afford(report):
    stored("run", summary={"best_return": 1, "scored_on": "fresh", "scored_episodes": 4})
    assert "played 4 episodes for this report" in report("run")
    stored("busy", summary={"best_return": 1, "scored_on": "fresh", "scored_episodes": 80})
    assert "played 100 episodes for this report" in report("busy")


def test_device_run_shows_what_it_recorded_and_can_be_played_on_a_simulator(report):
    score = {"best_return": 31.5, "scored_on": "training", "scored_episodes": 9}
    help_ = {"corrected_share": 0.25, "unaided_episodes": 2, "unaided_return": 12.5}
    summary = {"status": "failed", "error": "The arm is gone", **score, **help_}
    action = {"type": "Box", "shape": [1], "low": -2, "high": 2}
    spaces = {"observation": {"type": "Box", "shape": [3]}, "action": action}
    folder = stored("arm", summary=summary, env__id="arm", env__spaces=spaces, controller=None)
    text = report(url := f"file://{folder.path.absolute()}")
    assert "Scores 31.5 (return), but has 25% of its steps corrected" in text
    assert "in which the policy explored. The run failed." in text
    assert "In the 2 episodes without it, the return was 12.5." in text
    assert "Nothing was played for this report" in text
    assert "The run failed: The arm is gone" in text
    assert f"{url} seed 0, failed" in text
    text = report("arm", "--set", "env.id=Pendulum-v1", "--controller", FIXED, "--episodes", 2)
    assert "It did so with controller.id=" in text
    assert "Controller: fixed" in text


def test_single_instance_is_played_only_if_episodes_are_asked_for(report):
    folder = stored("run")
    text = folder.config.read_text()
    folder.config.write_text(text.replace("single_instance: false", "single_instance: true"))
    assert "may be a real machine" in report("run")
    assert "played 2 episodes" in report("run", "--episodes", 2)


def test_strangers_run_is_refused_unless_it_is_trusted_or_not_played(command, report, monkeypatch):
    shutil.copytree(stored("run").path, "theirs")
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("another-user").absolute()))
    monkeypatch.setattr(trust, "_in_this_process", set())
    assert "--trust-code" in command("report", "theirs", status=2).err
    assert not Path("report.html").exists()
    assert "No score to report" in report("theirs", "--episodes", 0)
    assert "The same score" in report("theirs", "--episodes", 2, "--trust-code")


def test_run_of_the_first_release_says_that_its_recorded_score_flatters(report):
    text = report(ROOT / "tests/formats/format-1/queue", "--episodes", 0)
    assert "Scores 9 (return)" in text
    assert "which flatters" in text


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--out", "mine.html"], "is no page from `repertory report`"),
        (["--out", "mine.html/page.html"], "Cannot write"),
        (["--out", "page.pdf"], "must end in .html"),
        (["--episodes", 0, "--controller", FIXED], "Remove those"),
        (["--controller", FIXED], "No run could be played"),
    ],
)
def test_bad_request_is_refused_and_writes_nothing(command, flags, complaint):
    recorded("run", [scored(100, 1)])
    Path("mine.html").write_text("<p>Mine")
    assert complaint in command("report", "run", *flags, status=2).err
    assert {path.name for path in Path().iterdir()} == {"run", "mine.html"}
    assert Path("mine.html").read_text() == "<p>Mine"


@pytest.mark.slow
def test_browser_shows_users_text_as_text_and_every_picture_and_fetches_nothing(command):
    name, markup = "<i>run&amp;", toys.MARKUP
    folder = stored(
        name,
        {"key": markup},
        {"warnings": [f"late {markup}"]},
        [f"early {markup}"],
        constraints={markup: 3},
        evaluation__scenarios={f"<u>{markup}": {"env.kwargs.leak": 1}},
    )
    folder.metrics.write_text("".join(json.dumps(scored(x, x)) + "\n" for x in (10, 20)))
    command("report", name, "--episodes", 2)
    page = Path("report.html").absolute()
    with browser() as tab:
        tab.open(page)
        text = tab.value("document.body.innerText")
        for start in ("late ", "early ", "<u>", "info/", "sum of "):
            assert start + markup in text
        assert name in text
        assert tab.value("document.title") == "Valve with ppo"
        assert tab.value("document.querySelectorAll('script, i, u, [onerror]').length") == 0
        # The key, the reward, the action and a curve. An image makes no sense as lines.
        widths = tab.value("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == 4
        assert all(widths)
        assert [url for url in tab.requested if not url.startswith("data:")] == [page.as_uri()]
        assert tab.complaints == []
        tab.become_phone(360)
        assert tab.value("document.documentElement.scrollWidth") <= 360
