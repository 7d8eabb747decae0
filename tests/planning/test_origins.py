"""`repertory check --explain`: every key has its value and its origin."""

import json
import re

import pytest

from repertory.config.draft import Draft, leaves
from repertory.config.schema import Config
from repertory.config.secrets import hidden
from repertory.planning.preflight import prepare
from tests.builders import plan_for, shaped_toy, slow_toy

FILE = """\
env: Pendulum-v1
algo: sac
network:
  hidden: [8]
"""


@pytest.mark.slow
def test_every_key_is_explained_with_the_value_that_a_run_gets(command, tmp_path):
    (tmp_path / "run.yaml").write_text(FILE)
    sets = ["algo.tau=1e-2", "lockstep=true"]  # Lockstep ignores the measured speed.
    flags = ["check", "run.yaml", "--explain", "--json", *(f"--set={each}" for each in sets)]
    explained = json.loads(command(*flags).out)["explain"]

    draft = Draft.read("run.yaml")
    draft.assign(sets)
    plan = prepare(draft).plan
    values = dict(leaves(plan.config.model_dump(mode="json")))
    assert {key: entry["value"] for key, entry in explained.items()} == values
    assert {key.partition(".")[0] for key in explained} == Config.model_fields.keys()
    assert all(f"algo.{key}" in explained for key, _ in plan.settings)
    assert all(entry["origin"] for entry in explained.values())
    expected = {
        "env.id": "run.yaml, line 1",
        "network.hidden": "run.yaml, line 4",
        "algo.tau": "--set algo.tau",
        "network.cnn_size": "default",
        "algo.batch_size": "default of sac",
        "network.critic_atoms": "default of sac for this task",
        "collect.balanced": "rule: lockstep",
    }
    assert {key: explained[key]["origin"] for key in expected} == expected

    # What is called a default is the value that the schema or the settings class declares.
    declared = Config(env="Any").model_dump(mode="json")
    declared["algo"] = type(plan.settings)(name="sac").model_dump(mode="json")
    for key, value in leaves(declared):
        if explained[key]["origin"] in ("default", "default of sac"):
            assert explained[key]["value"] == value, key


@pytest.mark.slow
def test_explanation_is_printed_without_secrets(command):
    secret = "--set=env.kwargs.sutton_barto_reward=https://me:hunter2@plant"
    printed = command("check", "cartpole-ppo", "--explain", secret)
    assert re.search(r'(?m)^env\.id: "CartPole-v1" +# preset cartpole-ppo, line \d+$', printed.out)
    assert re.search(r"(?m)^env\.kwargs\.\w+: .*REPERTORY_SECRET_.* # --set env", printed.out)
    assert "hunter2" not in printed.out + printed.err


def test_secret_outside_arguments_is_hidden_too():
    assert hidden("warm_start", "https://me:hunter2@host/run") == "(hidden)"
    assert hidden("algo.api_key", "hunter2") == "(hidden)"
    assert hidden("warm_start", "/runs/token") == "/runs/token"


@pytest.mark.parametrize(
    ("env", "keys", "key", "origin"),
    [
        (shaped_toy("Huge"), {}, "network.cnn", "rule: images"),
        (shaped_toy("Huge"), {}, "collect.block_length", "rule: large observations"),
        (slow_toy("Waiting"), {}, "collect.workers", "check: the environment is slow"),
        ("Toy", {}, "steps", "rule: no budget is set"),
        ("Toy", {"episodes": 5}, "steps", "rule: another budget is set"),
        ("Toy", {"algo": "auto"}, "algo.name", "auto: steps are plentiful"),
    ],
)
def test_rule_gives_its_reason(env, keys, key, origin):
    assert plan_for(env, **keys).origins[key].startswith(origin)
