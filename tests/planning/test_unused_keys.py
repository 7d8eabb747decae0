"""A key that is set holds, or is refused."""

import pytest
from gymnasium.spaces import Box, Discrete

from repertory.algorithms import NAMES
from repertory.config.draft import Draft, preset
from repertory.errors import InputError
from repertory.planning.resolve import resolve
from repertory.spaces.agent import Spaces

CHOICES = Spaces.of(Box(-1, 1, (3,)), Discrete(2))
AMOUNTS = Spaces.of(Box(-1, 1, (3,)), Box(-1, 1, (8,)))
WIDE = Spaces.of(Box(-1, 1, (1000,)), Discrete(2))


def draft_of(algo, keys):
    draft = Draft()
    data = {"demonstrations": "logs.npz"} if algo in ("bc", "iql") else {}
    draft.update({"env": "Any", "algo": algo, **data}, "run.yaml")
    draft.update(keys, "--set")
    return draft


@pytest.mark.parametrize(
    ("algo", "key", "value", "cure"),
    [
        ("dqn", "network.critic_atoms", 51, None),
        ("ppo", "network.critic_atoms", 51, None),
        ("iql", "network.critic_atoms", 51, None),
        ("dqn", "network.critic_hidden", [8], None),
        ("es", "algo.gamma", 0.9, None),
        ("bc", "algo.n_step", 3, None),
        ("iql", "algo.updates_per_step", 2, None),
        ("ppo", "algo.initial_deviation", 0.1, None),
        ("ppo", "network.cnn_size", 8, None),
        ("dqn", "algo.burn_in", 2, {"network.gru": 4}),
        ("dqn", "replay.priority_exponent", 1, {"replay.prioritized": True}),
        ("ppo", "algo.decay", 0.5, {"algo.schedule": "multiplicative"}),
        ("ppo", "curiosity_weight", 1, {"curiosity": True}),
        ("ga", "normalize.deviations", [1, 2], {"normalize.observations": True}),
    ],
)
def test_key_without_an_effect_is_refused(algo, key, value, cure):
    with pytest.raises(InputError, match=f"--set: {key} has no effect"):
        resolve(draft_of(algo, {key: value}), CHOICES)
    if cure:
        resolve(draft_of(algo, {key: value} | cure), CHOICES)


@pytest.mark.parametrize("cure", [{"algo.updates_per_step": 3}, {"algo.max_updates_per_step": 4}])
def test_imagined_share_needs_updates_that_would_imagine(cure):
    keys = {"algo.imagined_share": 0.2, "algo.updates_per_step": 2}
    with pytest.raises(InputError, match=r"algo\.imagined_share has no effect"):
        resolve(draft_of("sac", keys), AMOUNTS)
    assert resolve(draft_of("sac", keys | cure), AMOUNTS).settings.imagined_share == 0.2


@pytest.mark.parametrize("algo", sorted(set(NAMES) - {"mappo", "maddpg"}))
def test_config_with_every_key_filled_in_starts_a_run_again(algo):
    spaces = CHOICES if algo == "dqn" else AMOUNTS
    config = resolve(draft_of(algo, {"normalize.observations": False}), spaces).config
    assert resolve(Draft(config.model_dump(mode="json")), spaces).config == config


def test_stored_key_without_an_effect_resumes_but_a_new_one_is_refused():
    stored = resolve(draft_of("dqn", {}), CHOICES).config.model_dump(mode="json")
    stored["network"]["critic_atoms"] = 51
    (draft := Draft()).update(stored, "run/config.yaml")
    assert resolve(draft, CHOICES, resumed=True).config.network.critic_atoms == 51
    draft.assign(["algo.decay=0.5"])
    with pytest.raises(InputError, match=r"algo\.decay has no effect"):
        resolve(draft, CHOICES, resumed=True)


def test_presets_memory_can_be_switched_off():
    draft = Draft.read(preset("memory-dqn"))
    draft.assign(["network.lstm=null"])
    plan = resolve(draft, CHOICES)
    assert plan.layout.window.length == 1
    # As a batch script or a manifest carries it, and as the run stores it.
    for values in (draft.values, plan.config.model_dump(mode="json")):
        assert resolve(Draft(values), CHOICES).config == plan.config
    with pytest.raises(InputError, match=r"algo\.burn_in has no effect"):
        resolve(draft_of("dqn", {"env": "CartPole-v1", "algo.burn_in": 4}), CHOICES)


@pytest.mark.parametrize(
    "keys", [{}, {"replay.shards": 2, "collect.slots": 2}, {"replay.compressed": True}], ids=str
)
def test_buffer_holds_the_rows_that_were_asked_for(keys):
    plan = resolve(draft_of("dqn", {"replay.rows": 2**21, **keys}), WIDE)
    layout, replay = plan.layout, plan.config.replay
    assert replay.shards * layout.capacity_blocks * layout.block_rows == 2**21
    assert 1 < replay.bytes / (2**21 * 4000) < 1.4


def test_bytes_that_were_asked_for_stay():
    plan = resolve(draft_of("dqn", {"replay.rows": 2**21, "replay.bytes": "1GiB"}), WIDE)
    assert plan.config.replay.bytes == 2**30
