"""Stored runs keep the behaviour that they had, and new runs get the schema's defaults."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from torch import nn

from repertory.config.draft import Draft, flattened
from repertory.config.references import value_at
from repertory.config.schema import Config
from repertory.config.upgrade import upgrade, upgrade_summary, upgrade_trainer
from repertory.networks.dynamics import Dynamics
from repertory.planning.resolve import resolve, stored_plan
from repertory.runs.checkpoint import Checkpoint, metadata_of
from repertory.runs.folder import RunFolder
from repertory.spaces.agent import Spaces
from repertory.spaces.game import read_spaces

OLDEST = RunFolder(Path(__file__).parent.parent / "compatibility/d8b8209/run")
THEN_AND_NOW = {
    "env.pass_seed": (False, True),
    "env.strict": (False, True),
    "revision": (1, 2),
    "defaults": ("classic", "current"),
    "compile": (False, "auto"),
    "precision": ("float32", "auto"),
    "normalize.observation_clip": (10, None),
    "collect.balanced": (True, False),
    "collect.workers": (False, "auto"),
}
THEN = {key: then for key, (then, _) in THEN_AND_NOW.items()}
NOW = {key: now for key, (_, now) in THEN_AND_NOW.items()}


def chosen(config):
    return {key: value_at(config.model_dump(), key) for key in THEN_AND_NOW}


def test_config_shows_the_defaults_that_a_new_run_gets():
    spaces = Spaces.of(Box(-1, 1, (3,)), Discrete(2))
    assert chosen(Config(env="Any")) == NOW
    assert chosen(resolve(Draft({"env": "Any"}), spaces).config) == NOW


def test_oldest_run_is_as_it_was_in_its_folder_its_checkpoint_and_a_spec():
    stored = metadata_of(OLDEST.checkpoint("latest"))
    from_spec = stored_plan(stored["config"], stored["spaces"])
    resumed = resolve(OLDEST.draft(), read_spaces(OLDEST.spaces), resumed=True)
    for plan in (from_spec, resumed):
        assert chosen(plan.config) == THEN
        sac = plan.settings
        assert (sac.entropy_backup, sac.policy_delay, sac.weight_norm) == (True, 1, False)
        assert (sac.pessimism, sac.noise_correlation, sac.imagined_share) == (1, 0, 0)
        assert plan.config.network.dynamics is plan.config.network.dynamics_weight is None
    saved = Checkpoint.load(OLDEST.checkpoint("latest"))
    assert chosen(Config.model_validate_json(saved.config)) == THEN


def test_stored_config_that_starts_a_new_run_gets_todays_defaults():
    assert chosen(resolve(Draft.read(OLDEST.config), read_spaces(OLDEST.spaces)).config) == NOW


def test_run_that_has_no_spaces_yet_gets_todays_defaults(tmp_path):
    folder = RunFolder(tmp_path / "run")
    folder.create()
    shutil.copy(OLDEST.config, folder.config)
    assert chosen(folder.draft().config) == NOW


def test_upgrade_changes_no_stored_value_but_a_secret():
    stored = {"compile": True, "env": {"id": "E", "kwargs": {"password": "hunter2"}}}
    upgraded = upgrade(stored)
    assert upgraded["compile"] is True
    assert "env.kwargs.password.$env" in dict(flattened(upgraded))
    assert upgrade(upgraded) == upgraded


@pytest.mark.parametrize("name", ["brake", "learning_rate_scale"])
@pytest.mark.parametrize(("saved", "value"), [({"0.brake": np.float32(0.25)}, 0.25), ({}, 1)])
def test_trainer_gets_its_learning_rate_scale_under_the_name_that_it_uses(name, saved, value):
    trainer = nn.Sequential(nn.Module())
    trainer[0].register_buffer(name, torch.ones(()))
    assert upgrade_trainer(saved, trainer) == {f"0.{name}": value}


def test_dynamics_that_were_saved_without_their_features_variance_start_it_at_1():
    trainer = nn.ModuleDict({"dynamics": Dynamics(2, 1, [4])})
    saved = {name: tensor.numpy() for name, tensor in trainer.state_dict().items()}
    del saved["dynamics.feature_variance"]
    assert upgrade_trainer(saved, trainer)["dynamics.feature_variance"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("reason", "updates", "status"),
    [("steps", 5, "finished"), ("steps", 0, "untrained"), ("stopped", 5, "stopped")],
)
def test_old_summary_gets_todays_status(reason, updates, status):
    stored = {"status": "finished", "reason": reason, "updates": updates, "best_return": 1.0}
    assert upgrade_summary(stored) == stored | {"status": status, "scored_on": "selection"}
