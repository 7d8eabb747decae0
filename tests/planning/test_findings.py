"""What `repertory check` says of environments that would train without learning."""

import json
import os

import pytest

from repertory.errors import InputError, RunError
from repertory.planning.preflight import prepare
from tests.builders import draft_for, plan_for, shaped_toy


def warnings_of(name, kwargs=None, **keys):
    draft = draft_for(name if "-v" in name else shaped_toy(name), kwargs, **keys)
    return prepare(draft, spare_copy=True, is_timed=True).warnings


@pytest.mark.parametrize(
    ("name", "kwargs"),
    [("CartPole-v1", {}), ("Seeded", {}), ("Tiles", {}), ("Duo", {"name": "Signs"})],
)
def test_sound_environment_gets_no_warning(name, kwargs):
    assert warnings_of(name, kwargs) == []


@pytest.mark.parametrize(
    ("flaw", "finding", "cure"),
    [
        ("units", "observation reached -100, far outside", "correct observation_space"),
        ("frozen", "The observation never changed", "`step` returns the new one"),
        ("tiny", "all but constant", "Multiply it"),
        ("dark", "all but constant", "normalize.codes"),
        ("unpaid", "The reward was always 0", "reward progress"),
        ("endless", "No episode ended", "Set env.max_episode_steps"),
    ],
)
def test_each_flaw_gets_one_warning_with_its_cure(flaw, finding, cure):
    (warning,) = warnings_of("Flawed", {"flaw": flaw})
    assert finding in warning
    assert cure in warning


def test_copies_that_ignore_their_seeds_are_noticed():
    (warning,) = warnings_of("unseeded")
    assert "gave the same observations and rewards" in warning


def test_second_copy_that_cannot_be_made_names_both_cures(tmp_path):
    kwargs = {"name": f"repertory-test-{os.getpid()}"}
    with pytest.raises(RunError, match=r"(?s)Address already.*env\.single_instance.*copy_index"):
        warnings_of("Listening", kwargs)
    assert warnings_of("Listening", kwargs, env__single_instance=True) == []


def test_budget_within_the_warm_up_is_refused_or_warned_of():
    with pytest.raises(InputError, match=r"steps is 2,000.*2,000 of algo\.warmup_steps"):
        plan_for("CartPole-v1", algo__name="dqn", steps=2000)
    assert plan_for("CartPole-v1", algo__name="dqn", steps=2001).config.steps == 2001
    (warning,) = warnings_of("Signs", algo__name="dqn", episodes=100)
    assert "100 episodes take about 400 steps" in warning


@pytest.mark.slow
def test_check_warns_of_a_time_limit_before_the_first_update(command):
    arguments = ["check", "--env", shaped_toy("Signs"), "--set", "seconds=0.001"]
    (warning,) = json.loads(command(*arguments, "--json").out)["warnings"]
    assert "the first update needs 2,048 steps" in warning
