import sys
import textwrap

import gymnasium
import pytest

from repertory.config.schema import EnvConfig
from repertory.envs.make.factory import EnvFactory
from repertory.envs.step.copies import make_copies
from repertory.envs.step.vector import VectorCopies
from repertory.errors import InputError, RunError
from tests.builders import toy


@pytest.fixture(autouse=True)
def _clean_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    modules = set(sys.modules)
    yield
    for name in set(sys.modules) - modules:
        if "pytest" in (getattr(sys.modules[name], "__file__", None) or "").rpartition("tmp")[2]:
            del sys.modules[name]


def make(reference, **keys):
    return make_copies(EnvFactory(EnvConfig(id=reference, **keys)), 0, 2)


def episode_length(copies):
    copies.reset([0, 1])
    for steps in range(1, 1000):
        copies.step(copies.spaces.for_env(copies.flags[:, None] * 0.0))
        if copies.flags[0]:
            return steps
    return None


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))


SEVEN = """
from tests.toys import Toy
{imports}
def make():
    return Toy(length=LENGTH)
"""


@pytest.mark.parametrize(
    ("file", "imports", "neighbours"),
    [
        ("my env/world.py", "from sizes import LENGTH", ["my env/sizes.py"]),
        ("pkg/world.py", "from .sizes import LENGTH", ["pkg/sizes.py", "pkg/__init__.py"]),
        ("random.py", "from sizes import LENGTH", ["sizes.py"]),
        ("my-env.v2.py", "LENGTH = 7", []),
    ],
)
def test_file_can_import_its_neighbours_whatever_its_name(tmp_path, file, imports, neighbours):
    write(tmp_path, {file: SEVEN.format(imports=imports)} | dict.fromkeys(neighbours, "LENGTH = 7"))
    assert episode_length(make(f"{tmp_path / file}:make")) == 7


def test_id_that_the_users_module_registers_keeps_its_settings(tmp_path, monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Mine-v0", None)
    del gymnasium.registry["Mine-v0"]
    code = """
    import gymnasium
    gymnasium.register("Mine-v0", "tests.toys:Toy", max_episode_steps=9, kwargs={"length": 50})
    """
    write(tmp_path, {"registers.py": code})
    assert episode_length(make("registers:Mine-v0", import_path=[str(tmp_path)])) == 9
    assert episode_length(make(f"{tmp_path}/registers.py:Mine-v0", max_episode_steps=60)) == 50


def test_kwargs_limit_and_wrappers_apply():
    wrappers = [{"id": "FrameStackObservation", "kwargs": {"stack_size": 3}}, "FlattenObservation"]
    copies = make(toy("Counting"), kwargs={"length": 50}, max_episode_steps=4, wrappers=wrappers)
    assert episode_length(copies) == 4
    assert copies.observations["observation"][0].tolist() == [2, 3, 4]


def test_native_vector_environment_is_used_unless_it_cannot_honour_the_config():
    assert isinstance(make("CartPole-v1", max_episode_steps=10), VectorCopies)
    assert not isinstance(make("CartPole-v1", wrappers=["FlattenObservation"]), VectorCopies)


@pytest.mark.parametrize(
    ("reference", "keys", "message"),
    [
        ("CarRacing-v2", {}, "does not offer CarRacing-v2. Use CarRacing-v3"),
        ("Cartpole-v1", {}, r"Did you mean CartPole-v1\? Name the package or the file"),
        ("__main__:Mine", {}, "Put the code in a file"),
        ("nowhere.py:Mine", {}, "There is no file nowhere.py"),
        ("no_such.package:Mine", {}, "There is no module no_such.package"),
        (toy("Countin"), {}, "has no class or function Countin. Did you mean Counting"),
        (toy("Toy"), {"kwargs": {"lenght": 1}}, "Did you mean env.kwargs.length"),
        (toy("Logged"), {}, "env.kwargs.log is missing"),
        (toy("Toy"), {"wrappers": ["FlatenObservation"]}, "Did you mean FlattenObservation"),
        ("collections:Counter", {}, "Counter is not an environment: it has no reset"),
    ],
)
def test_bad_reference_is_refused_with_the_cure(reference, keys, message):
    with pytest.raises(InputError, match=message):
        make(reference, **keys)


@pytest.mark.parametrize(
    ("reference", "module", "command"),
    [
        ("ALE/Pong-v5", "ale_py", "pip install ale-py"),
        ("Hopper-v5", "mujoco", r'pip install "gymnasium\[mujoco\]"'),
    ],
)
def test_missing_extra_prints_its_install_command(monkeypatch, reference, module, command):
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.mujoco")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=command):
        make(reference)


def test_error_in_the_users_file_shows_their_traceback_and_not_ours(tmp_path):
    write(tmp_path, {"broken.py": "x = 1\nraise KeyError('oops')"})
    with pytest.raises(RunError) as failure:
        make(f"{tmp_path}/broken.py:Env")
    frames = [line for line in str(failure.value).splitlines() if "File " in line]
    assert frames == [f'  File "{tmp_path}/broken.py", line 2, in <module>']
