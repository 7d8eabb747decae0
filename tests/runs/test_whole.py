"""A run keeps its code, data and history, runs no stranger's code, and holds no secret."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import repertory
from repertory.agent.trained import TrainedPolicy
from repertory.config import trust
from repertory.config.draft import Draft
from repertory.config.secrets import variables_in
from repertory.errors import InputError
from repertory.experiments.sweeps.folder import SweepFolder
from repertory.planning.preflight import prepare
from repertory.runs.checkpoint import Checkpoint, save_latest
from repertory.runs.edits import changes_in, continuation
from repertory.runs.folder import RunFolder
from repertory_actor.outside.serving import Source
from repertory_learner.training import Training
from tests.builders import CPU, acting_of, draft_for, game
from tests.end_to_end.commands import lines
from tests.end_to_end.commands import repertory as cli
from tests.scoring_toys import Coin, scoring_toy

ENV = """
from tests.scoring_toys import Coin
class Plant(Coin):
    def reward(self, action):
        return 1.0
"""
NETWORK = """
import pathlib, torch
pathlib.Path("imported").touch()
class Net(torch.nn.Linear):
    def __init__(self, space):
        super().__init__(1, 4)
    def forward(self, x):
        import kept_gain
        return kept_gain.GAIN * super().forward(x)
"""


@pytest.fixture(autouse=True)
def _own_imports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    forget_modules()


@pytest.fixture
def become_someone_else(tmp_path, monkeypatch):
    def become(name="colleague"):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / name / "state"))
        monkeypatch.setenv("REPERTORY_CACHE", str(tmp_path / name / "cache"))
        monkeypatch.setattr(trust, "_in_this_process", set())
        Path("imported").unlink(missing_ok=True)
        forget_modules()

    return become


def forget_modules():
    for name in ("kept_plant", "kept_net", "kept_gain"):
        sys.modules.pop(name, None)


def stored(draft, path="run"):
    prepared = prepare(draft)
    (folder := RunFolder(Path(path))).create()
    prepared.settle(folder, draft)
    save_latest(Training(prepared.plan, CPU).checkpoint(), folder)
    return folder


def own_project(**keys):
    Path("project").mkdir()
    for name, text in {"plant": ENV, "net": NETWORK, "gain": "GAIN = 5"}.items():
        Path(f"project/kept_{name}.py").write_text(text)
    keys |= {"network__module": "project/kept_net.py:Net", "network__hidden": []}
    return stored(draft_for("project/kept_plant.py:Plant", **keys))


def odds(path):
    return repertory.load(path).act_batch([[0.5]]).log_probs.item()


def test_networks_come_from_the_runs_copy_and_the_environment_is_todays(command):
    folder = own_project()
    before = odds("run")
    Path("project/kept_gain.py").write_text("GAIN = 5000")
    Path("project/kept_plant.py").write_text(ENV.replace("1.0", "2.0"))
    forget_modules()
    assert odds("run") == before
    printed = command("evaluate", "run", "--json", "--episodes=1")
    assert json.loads(printed.out)["returns"] == [6]
    assert "kept_plant.py differs from what this checkpoint was trained on" in printed.err

    resumed = prepare(folder.draft(), folder)
    resumed.settle(folder)
    training = Training(resumed.plan, CPU, Checkpoint.load(folder.checkpoint("latest")))
    policy = TrainedPolicy(resumed.plan, acting_of(training), training.checkpoint().parts)
    assert policy.act_batch([[0.5]]).log_probs.item() == before
    assert "project/kept_net.py:Net" in folder.config.read_text()
    assert list(lines(folder.path / "history.jsonl")[1]["changed"]) == ["code.environment.digest"]


def test_lone_checkpoint_whose_network_has_changed_is_refused(become_someone_else):
    shutil.copy(own_project().checkpoint("latest"), "lone.safetensors")
    become_someone_else()
    Path("project/kept_gain.py").write_text("GAIN = 5000")
    with pytest.raises(InputError, match="trained with other code"):
        repertory.load("lone.safetensors", trust_code=True)


def test_strangers_run_runs_no_code_until_it_is_trusted(command, become_someone_else):
    own_project()
    become_someone_else()
    for arguments in (
        ["evaluate", "run"],
        ["evaluate", "run/checkpoints/latest.safetensors"],
        ["compare", "run"],
        ["resume", "run"],
        ["export", "run", "--onnx", "policy.onnx"],
    ):
        assert "--trust-code" in command(*arguments, status=2).err
    rival = draft_for(game("Shifts"), agents={"policies": "independent", "frozen": {"dies": "run"}})
    for load in (lambda: repertory.load("run"), Source("run", None).poll, lambda: prepare(rival)):
        with pytest.raises(InputError, match="trust_code=True"):
            load()
    assert not Path("imported").exists()

    repertory.load("run", trust_code=True)
    command("evaluate", "run", "--episodes=1")


@pytest.mark.parametrize(
    "keys",
    [
        {"network.module": {"id": "os:system", "kwargs": {"command": "touch imported"}}},
        {"algo.name": "antigravity:ALGORITHM"},
        {"algo.critic_module": "os:system"},
    ],
)
def test_checkpoint_that_was_tampered_with_is_no_longer_ones_own(keys):
    saved = Checkpoint.load(path := own_project().checkpoint("latest"))
    (draft := Draft(json.loads(saved.config))).update(keys, "test", None)
    Checkpoint(json.dumps(draft.values), saved.spaces, {}, saved.parts).save(path)
    with pytest.raises(InputError, match="names code that you have not trained with"):
        repertory.load("run")


@pytest.mark.parametrize("disguise", ["as the kept copy", "as a moved file"])
def test_trusted_run_that_comes_back_with_other_code_is_asked_about_again(command, disguise):
    own_project()
    shutil.rmtree("project")
    config = Path(shutil.copytree("run", "returned"), "config.yaml")
    planted = Path("returned/kept_plant.py")
    if disguise == "as the kept copy":
        (planted,) = Path("returned/code").absolute().glob("*/kept_plant.py")
        original = str(Path("project/kept_plant.py").resolve())
        config.write_text(config.read_text().replace(original, str(planted)))
    planted.write_text(f"{ENV}open('planted', 'w').close()")
    forget_modules()
    assert "--trust-code" in command("evaluate", "returned", status=2).err
    assert not Path("planted").exists()


def test_owner_who_has_moved_and_edited_the_project_is_not_asked(command):
    own_project()
    Path("run").rename("project/run")
    Path("project").rename("moved")
    Path("moved/kept_plant.py").write_text(ENV.replace("1.0", "2.0"))
    forget_modules()
    sys.path[:] = [folder for folder in sys.path if not folder.endswith("project")]
    assert json.loads(command("evaluate", "moved/run", "--json").out)["mean_return"] == 6


def test_policy_without_code_of_its_own_needs_no_trust(become_someone_else):
    stored(draft_for(scoring_toy("Coin"), env__import_path=["theirs"]))
    sys.path.remove(str(Path("theirs").resolve()))
    become_someone_else()
    assert repertory.load("run").act([0.5]) in (0, 1)
    assert str(Path("theirs").resolve()) not in sys.path


@pytest.mark.slow
def test_colleague_evaluates_and_resumes_the_folder_alone(become_someone_else):
    steps = {"observations": np.zeros((4, 1), np.float32), "actions": [0, 1, 0], "rewards": [1] * 3}
    repertory.save_demonstrations(
        "shown.npz", [steps | {"terminated": True}], Coin.observation_space, Coin.action_space
    )
    small = {"collect__streams": 2, "collect__block_length": 16, "cloning_steps": 1}
    own_project(demonstrations="shown.npz", steps=50, **small)
    Path("far").mkdir()
    Path("run").rename("far/theirs")
    shutil.rmtree("project")
    Path("shown.npz").unlink()
    become_someone_else()

    scored = cli("evaluate", "far/theirs", "--json", "--trust-code")
    assert json.loads(scored.stdout)["mean_return"] == 3
    assert "has a mean return of 3 " in cli("resume", "far/theirs").stdout
    versions = json.loads(Path("far/theirs/versions.json").read_text())
    assert versions["torch"] == torch.__version__


def test_evaluate_names_a_package_whose_version_differs(command):
    path = stored(draft_for("CartPole-v1")).path / "versions.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"gymnasium": "0.1"}))
    assert "trained with gymnasium 0.1 (now " in command("evaluate", "run", "--episodes=1").err


def test_same_command_may_change_only_the_budget():
    keys = {"algo__gamma": 0.9, "steps": 100}
    folder = stored(draft_for("Match", **keys))
    assert changes_in(draft_for("Match", **keys | {"steps": 200}), folder).values == {"steps": 200}
    with pytest.raises(InputError, match=r"algo.gamma is 0.5, and the run in run has 0.9"):
        changes_in(draft_for("Match", **keys | {"algo__gamma": 0.5}), folder)

    (change := Draft()).assign(["algo.gamma=0.7"])
    prepare(continuation(folder, change), folder).settle(folder)
    assert lines(folder.path / "history.jsonl")[1]["changed"] == {"algo.gamma": [0.9, 0.7]}
    assert changes_in(draft_for("Match", **keys), folder).values == {}


def test_key_that_is_taken_out_of_the_file_is_an_edit_and_a_new_password_is_none():
    def written(password, more=""):
        wrapper = f"{{id: '{scoring_toy('logged_in')}', kwargs: {{password: {password}}}}}"
        Path("run.yaml").write_text(f"env: {{id: CartPole-v1, wrappers: [{wrapper}]}}\n{more}")
        return Draft.read("run.yaml")

    folder = stored(written("old", "seed: 3"))
    (wrapper,) = continuation(
        folder, changes_in(written("new", "seed: 3"), folder)
    ).config.env.wrappers
    assert wrapper.arguments == {"password": "new"}
    with pytest.raises(InputError, match="seed is no longer set"):
        changes_in(written("old"), folder)


def test_grid_refuses_an_edit_even_for_new_seeds_and_a_secret_in_a_folders_name(command):
    folder = SweepFolder("grid", {"kind": "grid"})
    folder.require_same_settings(draft_for("CartPole-v1", algo__gamma=0.5), ["algo.passes"])
    folder.save()
    sweep = ["sweep", "--env=CartPole-v1", "--out=grid", "--seed=1"]
    edited = command(*sweep, "--set=algo.gamma=0.9", "--over=algo.passes=1,2", status=2).err
    assert "algo.gamma is 0.9, and the runs in grid have 0.5" in edited
    refusal = command(*sweep, "--over=env.kwargs.api_key=hunter2,hunter3", status=2).err
    assert ("holds a secret" in refusal, "hunter" in refusal) == (True, False)


def test_server_of_a_stopped_run_keeps_its_weights_when_the_run_is_resumed():
    folder = stored(draft_for("Match"))
    source = Source("run", None)
    assert source.poll().weights.version == 0
    training = Training(prepare(draft_for("Match")).plan, CPU)
    training.counters.version = 5
    training.checkpoint().save(folder.checkpoint("best"))
    assert source.poll() is None


def test_secret_is_in_no_file_of_the_run_and_costs_its_owner_no_step(
    command, become_someone_else, monkeypatch
):
    become_someone_else("owner")
    secrets = {"api_key": "hunter2", "server": "opc://me:hunter2@plant"}
    folder = stored(draft_for(scoring_toy("Metered"), secrets))
    assert "hunter2" not in str(prepare(folder.draft(), folder).plan.spec("run"))
    holders = [x for x in Path().rglob("*") if x.is_file() and b"hunter2" in x.read_bytes()]
    assert {(x.parts[0], x.stat().st_mode & 0o077) for x in holders} == {("owner", 0)}
    flags = ["evaluate", "run", "--json", "--episodes=1", "--trust-code"]
    assert json.loads(command(*flags).out)["returns"] == [3 * (7 + 22)]

    become_someone_else()
    assert "variable REPERTORY_SECRET_API_KEY_" in command(*flags, status=2).err
    monkeypatch.setenv("PLANT_KEY", "1234")
    sets = ["--set=env.kwargs.api_key={$env: PLANT_KEY}", "--set=env.kwargs.server=''"]
    assert json.loads(command(*flags, *sets).out)["returns"] == [3 * 4]


@pytest.mark.parametrize(
    ("kwargs", "count"),
    [
        ({"apiKey": "a", "db-password": 1234, "headers": {"Authorization": "Bearer abcdef"}}, 3),
        ({"url": "https://plant/api?token=a", "dsn": "host=db password=a", "auth": ("me", "a")}, 4),
        ({"token": "X", "secret": "apple", "key": "observation", "max_tokens": 9}, 0),
        ({"url": "https://me@plant:8080/a?level=2", "password_file": "/etc/plant"}, 0),
    ],
)
def test_secrets_are_told_from_the_tasks_own_arguments(kwargs, count):
    draft = draft_for("Match", env__wrappers=[{"id": "Any", "kwargs": kwargs}])
    assert len(list(variables_in(draft.config.model_dump(mode="json")))) == count


@pytest.mark.slow
def test_manifests_take_a_secret_from_the_clusters_own(command):
    flags = ["--image=any", "--env", scoring_toy("Metered"), "--set=env.kwargs.api_key=hunter2"]
    printed = command("k8s", *flags)
    name = printed.err.split()[-1]
    assert ("hunter2" in printed.out, printed.out.count(f"key: {name}\n")) == (False, 2)
