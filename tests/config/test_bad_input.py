"""Whatever a config holds, it is read or it is refused with the cause."""

import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repertory import algorithms
from repertory.config.draft import Draft
from repertory.config.files import read_file, to_yaml
from repertory.config.schema import Config
from repertory.errors import InputError
from repertory.planning.resolve import checked_algorithm
from tests.config.test_reading import JSON, TOML, YAML
from tests.fuzzing import NAMES, damaged, odd_values, times

SAMPLES = {"a.yaml": YAML, "a.toml": TOML, "a.json": JSON}
KEYS = [
    f"{name}.{key}" if key else name
    for name, field in Config.model_fields.items()
    for key in ["", *getattr(field.annotation, "model_fields", ())]
] + ["network.module.kwargs.x", "agents.frozen.x", "algo.critic_module", "algo.schedule"]
ALIASES = "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 10))


def read(path, data):
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return Draft.read(path)


def accepted(make_draft, folder):
    """The config, or None if it is refused.

    An accepted config goes to actors as JSON, and is read from the run's folder to resume.
    """
    try:
        config = (draft := make_draft()).config
    except InputError:
        return None
    saved = read(folder / "config.yaml", to_yaml(config.model_dump(mode="json")))
    assert saved.config.env.kwargs == json.loads(config.model_dump_json())["env"]["kwargs"]
    try:
        if config.algo.name in algorithms.NAMES and not config.env.import_path:
            checked_algorithm(draft)
    except InputError:
        return None
    return config


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_file_is_read_or_refused(tmp_path, name):
    sample = SAMPLES[name].encode()

    def config_in(data):
        return accepted(lambda: read(tmp_path / name, data), tmp_path)

    @times(2)
    @given(damaged(sample))
    def fuzz(data):
        config_in(data)

    fuzz()
    assert config_in(sample.replace(b"256", b"25")).replay.bytes == 25 * 10**6
    assert config_in(sample.replace(b"256", b"-256")) is None


@pytest.mark.parametrize("as_flag", [False, True], ids=["value", "flag"])
def test_any_value_for_any_key_is_taken_or_refused(tmp_path, as_flag):
    def config_with(key, value, damage=lambda flag: flag):
        draft = Draft({"env": {"id": "CartPole-v1"}})

        def changed():
            if as_flag:
                flag = damage(f"{key}={json.dumps(value)}".encode())
                draft.assign([flag.decode(errors="surrogateescape")])
            else:
                draft.update({key: value}, "test")
            return draft

        return accepted(changed, tmp_path)

    @times(2)
    @given(key=st.sampled_from(KEYS), value=odd_values, data=st.data())
    def fuzz(key, value, data):
        config_with(key, value, lambda flag: data.draw(damaged(flag)))

    fuzz()
    odd = [2**64, 1e-320, None, {"": NAMES[:-1]}]
    assert config_with("env.kwargs.x", odd).env.kwargs == {"x": odd}
    assert config_with("seed", 2**24).seed == 2**24
    assert config_with("seed", odd) is None


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "a: " + "[" * 500_000, "within 64 levels"),
        ("a.json", '{"a":' * 100_000, "within 64 levels"),
        ("a.json", '{"a":' * 66 + "1" + "}" * 66, "within 64 levels"),
        ("a.json", '{"' + "a." * 100_000 + 'a": 1}', "within 64 levels"),
        ("a.toml", "a = " + "[" * 100_000, "within 64 levels"),
        ("a.toml", "a." * 10_000 + "a = 1", "within 64 levels"),
        ("a.yaml", "steps: " + "9" * 50_000, "more than 1,000 digits"),
        ("a.json", '{"steps": ' + "9" * 50_000 + "}", "more than 1,000 digits"),
        ("a.toml", "steps = " + "9" * 50_000, "more than 1,000 digits"),
        ("a.toml", "steps = 0x" + "f" * 50_000, "more than 1,000 digits"),
        ("a.yaml", f"a: &a {'x' * 20_000}\nb: [{'*a,' * 1000}]", "16,777,216 characters"),
        ("a.json", json.dumps({"x" * 100_000: [0] * 5_000}), "16,777,216 characters"),
        ("a.json", json.dumps({"a": [0] * 100_000}), "100,000 values"),
        ("a.yaml", f"? \n  a0: &a0 x\n  {ALIASES.replace(chr(10), chr(10) + '  ')}\n: 1", "text"),
        ("a.yaml", "#" * (2**20 + 1), "larger than the 1 MiB"),
    ],
    ids=lambda value: value[:20],
)
@pytest.mark.slow
def test_file_past_a_limit_is_refused_in_little_memory(tmp_path, name, text, message):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message) as refusal:
            read(tmp_path / name, text)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20e6
    assert len(str(refusal.value)) < 1_000


def test_large_and_deep_arguments_within_the_limits_are_taken(tmp_path):
    kwargs = {"deep": json.loads("[" * 60 + "]" * 60), "seed": 2**256}
    kwargs |= {f"cell{n}": n for n in range(20_000)}
    text = json.dumps({"env": {"id": "E", "kwargs": kwargs}, "steps": 1}, indent=0)
    draft = read(tmp_path / "a.json", text)
    assert draft.config.env.kwargs == kwargs
    assert draft.place("steps").endswith(f"line {len(text.splitlines()) - 1}: ")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", YAML.replace("env:", "Env:"), "line 1: unknown key Env. Did you mean env?"),
        ("a.toml", TOML.replace("id =", "ID ="), "^[^\n]*line 4: unknown key env.ID. Did you mean"),
        ("a.yaml", YAML + "Gamma: 1", "line 10: unknown key Gamma. Did you mean algo.gamma?"),
        ("a.yaml", YAML.replace("  id", "\tid"), "line 2: .* Indent with spaces"),
        ("a.yaml", YAML.replace("PPO", "\x1bPPO"), r"line 5: .* character '\\x1b'"),
        ("a.yaml", YAML.replace("1e-4}", "{$float: ten}}"), r"env.kwargs.noise must have a valid"),
        ("a.yaml", YAML.replace("256MB", ".inf"), "line 9: replay.bytes must be a size"),
        ("a.yaml", YAML + "lockstep: !!bool maybe", "not of the kind that it is written as"),
        ("a.yaml", f"{YAML}\0", r"line 10: .* character '\\x00'"),
        ("a.yaml", f"{YAML}# café".encode("cp1252"), "line 10: this is not UTF-8"),
        ("a.toml", f"```toml\n{TOML}```", "line 1: .* Markdown"),
        ("a.toml", "lockstep = True\n", "line 1: .* in lower case"),
        ("a.toml", "seed = 1\nenv = CartPole-v1", "line 2: .* Put text in quotes"),
        ("a.toml", 'warm_start = "C:\\Users\\me"', "Write a path with /"),
        ("a.toml", "env = \u201cE\u201d", "plain quotes"),
        ("a.json", f"// Mine\n{JSON}", "line 1: .* no comments"),
        ("a.json", '{"env": "E",\n}', "comma must not come before"),
        ("a.json", "{'env': 'E'}", "double quotes.$"),
        ("a.json", '{"lockstep": True}', "in lower case"),
        ("a.json", '{"env": "E\\ud800"}', r"env E\\ud800 is not UTF-8"),
        ("a.json", "\n", "holds no keys"),
    ],
    ids=lambda value: repr(value[-20:]),
)
def test_common_slip_is_named(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        _ = read(tmp_path / name, text).config


def test_words_may_have_any_case_and_paths_any_spelling(tmp_path):
    (folder := tmp_path / "Mes expériences: 1").mkdir()
    text = "env: ~old/my env.py:E\nnetwork: {activation: ' ReLU'}\nagents: {opponent: Random}"
    config = read(folder / "Essai n°1.YML", text).config
    assert (config.network.activation, config.agents.opponent) == ("relu", "random")
    assert config.env.id == f"{folder}/~old/my env.py:E"
    (folder / "Random").mkdir()
    assert read(folder / "a.yml", text).config.agents.opponent == str(folder / "Random")


@pytest.mark.parametrize("text", [*NAMES[:-1], "a\x85b", "\xa0a", "word " * 15 + "\xa0" * 9])
def test_saved_config_keeps_any_text(tmp_path, text):
    (tmp_path / "a.yaml").write_text(to_yaml({text: text}), "utf-8")
    assert read_file(tmp_path / "a.yaml")[0] == {text: text}
