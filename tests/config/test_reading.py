import codecs
import json

import pytest
import yaml

import repertory
from repertory.config.draft import Draft, presets
from repertory.config.files import read_value, to_yaml
from repertory.errors import InputError
from repertory.planning.preflight import prepare
from repertory.planning.resolve import checked_algorithm

YAML = """\
env:
  id: CartPole-v1
  kwargs: {noise: 1e-4}
algo:
  name: PPO
  learning_rate: 1e-4
steps: 1e6
episodes: 1_000_000
replay: {bytes: 256MB}
"""
TOML = """\
steps = 1e6
episodes = 1_000_000
[env]
id = "CartPole-v1"
kwargs = { noise = 1e-4 }
[algo]
name = "PPO"
learning_rate = 1e-4
[replay]
bytes = "256MB"
"""
JSON = json.dumps(
    {
        "env": {"id": "CartPole-v1", "kwargs": {"noise": 1e-4}},
        "algo": {"name": "PPO", "learning_rate": "1e-4"},
        "steps": "1e6",
        "episodes": "1_000_000",
        "replay": {"bytes": 256e6},
    },
    indent=1,
)
SAVES = {
    "plain": lambda text: text.encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
}


def read(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    draft = Draft.read(tmp_path / name)
    checked_algorithm(draft)
    return draft


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize(("name", "text"), [("a.yaml", YAML), ("a.toml", TOML), ("a.JSON", JSON)])
def test_values_are_read_as_people_write_them(tmp_path, name, text, save):
    (tmp_path / name).write_bytes(SAVES[save](text))
    draft = Draft.read(tmp_path / name)
    config = draft.config
    settings = checked_algorithm(draft)[1]
    assert (config.steps, config.episodes, config.replay.bytes) == (10**6, 10**6, 256 * 10**6)
    assert (settings.name, settings.learning_rate) == ("ppo", 1e-4)
    assert config.env.kwargs == {"noise": 1e-4}


@pytest.mark.parametrize(
    ("name", "text", "line"), [("a.yaml", YAML, 6), ("a.toml", TOML, 8), ("a.json", JSON, 10)]
)
def test_unknown_key_is_refused_with_its_place_and_the_nearest_name(tmp_path, name, text, line):
    with pytest.raises(InputError) as refusal:
        read(tmp_path, name, text.replace("learning_rate", "learning_rat"))
    assert str(refusal.value) == (
        f"{tmp_path / name}, line {line}: unknown key algo.learning_rat. "
        "Did you mean algo.learning_rate?"
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", YAML + "steps: 5\n", "line 10: steps is already set on line 7"),
        ("a.yaml", YAML + "algo.name: td3\n", "line 10: algo.name is already set on line 5"),
        ("a.json", '{"steps": 1,\n"steps": 2}', "line 2: steps is already set on line 1"),
        ("a.toml", "steps = 1\nsteps = 2\n", "Cannot overwrite a value .at line 2"),
        ("a.yaml", YAML + "gamma: 0.9\n", "line 10: unknown key gamma. Did you mean algo.gamma?"),
        ("a.yaml", YAML.replace("1e6", "1.5"), "line 7: steps must be a whole number, but is 1.5"),
        ("a.yaml", YAML.replace("1e6", "yes"), "line 7: steps must be a number, but is True"),
        ("a.yaml", YAML.replace("1e6", "-1"), "steps must be greater than or equal to 1"),
        ("a.yaml", YAML.replace("rate: 1e-4", "rate: .nan"), "learning_rate must be a finite"),
        ("a.yaml", YAML.replace("PPO", "pppo"), "line 5: There is no algorithm pppo. Did you mean"),
        ("a.yaml", YAML.replace("noise", "1"), "line 3: the key env.kwargs.1 must be text"),
        ("a.yaml", "env: [1,\nsteps: }", "line 2: not valid YAML"),
        ("a.yaml", "env: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("a.yaml", "a: &a [*a]", "nested too deeply"),
        ("a.yaml", YAML.replace("id: ", "id:\xa0"), "line 2: this has a no-break space"),
        ("a.yaml", "", "holds no keys"),
        ("a.yaml", "steps: 5", "No environment is named"),
        ("a.ini", "", "must end in .yaml, .toml or .json"),
    ],
)
def test_bad_file_is_refused_with_the_cause(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, text)


def test_aliases_cannot_expand_without_bound(tmp_path):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 10)]
    with pytest.raises(InputError, match="expands to more than"):
        read(tmp_path, "a.yaml", "\n".join(["a0: &a0 [x]", *levels]))


def test_set_overrides_one_key_and_is_blamed_for_its_mistakes():
    draft = Draft.read("cartpole-ppo")
    draft.assign(["network.hidden=[8, 4]", "target_return=null", "env.kwargs.tag=a=b"])
    config = draft.config
    assert (config.network.hidden, config.target_return) == ([8, 4], None)
    assert (config.env.id, config.env.kwargs) == ("CartPole-v1", {"tag": "a=b"})
    draft.assign(["algo.gamma=2"])
    with pytest.raises(InputError, match=r"^--set algo.gamma: algo.gamma must be less than or"):
        _ = draft.config
    with pytest.raises(InputError, match="write KEY=VALUE"):
        draft.assign(["steps"])


def test_users_files_are_found_beside_the_config(tmp_path):
    (tmp_path / "mine").mkdir()
    env = read(tmp_path, "a.yaml", "env: {id: 'e.py:E', wrappers: ['mine.w:W']}").config.env
    assert (env.id, env.import_path) == (f"{tmp_path}/e.py:E", [str(tmp_path)])


def test_config_object_leaves_unset_keys_to_the_algorithm():
    config = repertory.Config(env="Pendulum-v1", algo={"name": "td3"}, network={"hidden": [8]})
    network = prepare(Draft.read(config)).plan.config.network
    assert (network.hidden, network.activation) == ([8], "relu")


def test_written_yaml_reads_back_the_same():
    texts = ["1e-4", "2020-01-01", "no", "1:30", "089", "0o17", "-.5", "1_000"]
    values = {"texts": texts, "numbers": [1e-10, -0.5, 1e22, 90]}
    assert read_value(to_yaml(values), "test") == values
    assert yaml.safe_load(to_yaml(values)) == values  # As a program that reads YAML 1.1 does.


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[yes, No, ON, off, y, 'no', !!str no]", [True, False, True, False, "y", "no", "no"]),
        ("[1e-3, 1E3, -.5, 1_000, 0x10, 010]", [0.001, 1000.0, -0.5, 1000, 16, 10]),
        ("[1:30, 2020-01-01, 089]", ["1:30", "2020-01-01", "089"]),
        ("{a: &a {x: 1, y: 1}, b: {<<: *a, y: 2}}", {"a": {"x": 1, "y": 1}, "b": {"x": 1, "y": 2}}),
    ],
)
def test_plain_words_and_numbers_in_yaml(text, value):
    assert repr(read_value(text, "test")) == repr(value)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.toml", "network.hidden = [\n  8,\n]\n[env.kwargs]\n# seed = 0\nseed = 1"),
        ("a.json", '{"seed":0,\n\t"env": {\n\t\t"kwargs":\n\t\t{\n\n\t\t\t"seed":1}}}'),
    ],
)
def test_key_is_placed_on_its_own_line_and_not_on_a_namesakes(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert Draft.read(tmp_path / name).origins["env.kwargs.seed"] == f"{tmp_path / name}, line 6"


@pytest.mark.parametrize("name", presets())
def test_preset_resolves_to_a_config_that_resolves_to_itself(name):
    draft = Draft.read(name)
    draft.assign(["collect.workers=false"])  # Left to itself, it follows the measured speed.
    resolved = prepare(draft).config
    assert prepare(Draft(read_value(to_yaml(resolved), "test"))).config == resolved


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("cartpol-ppo", "Did you mean cartpole-ppo"),
        ("CartPole-v1", "Did you mean --env CartPole-v1"),
        ("missing.yaml", "Cannot read missing.yaml"),
    ],
)
def test_unknown_source_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        Draft.read(source)
