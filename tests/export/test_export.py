import functools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import repertory
from repertory.config.schema import MEMORIES
from repertory.networks.features import Standardized
from repertory_learner.training import Training
from tests.builders import CPU, plan_for
from tests.export import subjects
from tests.export.subjects import LENGTH, Crowd, Sampled

pytestmark = pytest.mark.usefixtures("onnx_exporter")

RUNTIME = Path(subjects.__file__).with_name("runtime.py")
REINFORCE = f"{Path(__file__).parents[2]}/examples/reinforce.py:REINFORCE"
RUN = "run.safetensors"
EPISODES = 4

EQUALS = {"a": ["vector", "choice"], "b": ["vector", "choice"], "c": ["vector", "choice"]}
CHOOSERS = {"a": ["gears", "choice"], "b": ["with_mask", "choices"]}
STEERERS = {"a": ["short", "bounded"], "b": ["vector", "doubles"]}


def subject(name):
    return f"{subjects.__file__}:{name}"


def save(env, kwargs, algo="ppo", **keys):
    """A checkpoint whose weights and normaliser make the actions depend on all that is seen."""
    keys |= {"network__hidden": [16], "normalize__observations": True}
    training = Training(plan_for(subject(env), kwargs, algo__name=algo, **keys), CPU)
    torch.manual_seed(0)
    with torch.no_grad():
        for name, parameter in training.policy.named_parameters():
            parameter.normal_(0, 0.1 if "bias" in name or "cnns" in name else 0.4)
        for module in training.policy.modules():
            if isinstance(module, Standardized):
                module.mean.uniform_(2, 4)
                module.deviation.uniform_(2, 5)[0] = 0.5  # Small enough to meet the clipping.
    training.checkpoint().save(Path(RUN))


def fields(observation, info, name="observation"):
    """As docs/reference/formats.md names the inputs."""
    if isinstance(observation, dict | tuple):
        parts = observation.items() if isinstance(observation, dict) else enumerate(observation)
        named = [fields(part, {}, f"{name}/{key}") for key, part in parts]
        return {key: value for part in named for key, value in part.items()} | info
    return {name: observation} | info


def played_alone(kwargs):
    """Each episode's steps, as the inputs and the action of `repertory.load`."""
    policy, env, episodes = repertory.load(RUN), Sampled(**kwargs), []
    for seed in range(EPISODES):
        policy.reset()
        (observation, info), steps = env.reset(seed=seed), []
        for _ in range(LENGTH):
            action = policy.act(observation, **info)
            steps.append((fields(observation, info), {"action": action}))
            observation, *_, info = env.step(action)
        episodes.append(steps)
    return episodes


def played_together(agents):
    """Likewise for each agent, with None where it is absent."""
    policy, env, episodes = repertory.load(RUN), Crowd(agents), {agent: [] for agent in agents}
    for seed in range(EPISODES):
        policy.reset()
        (seen, infos), steps = env.reset(seed=seed), []
        while env.agents:
            masks = {agent: info.get("action_mask") for agent, info in infos.items()}
            actions = policy.act(seen, action_mask=masks)
            steps.append({a: (fields(seen[a], infos[a]), {"action": actions[a]}) for a in seen})
            seen, *_, infos = env.step(actions)
        for agent in agents:
            episodes[agent].append([step.get(agent) for step in steps])
    return episodes


def assert_same_actions(episodes_by_file):
    """Returns the actions that onnxruntime chose."""
    given, expected = {}, {}
    for file, episodes in episodes_by_file.items():
        by_time = list(zip(*episodes, strict=True))
        taken = [step for steps in by_time for step in steps if step]
        given[f"{file}|acts"] = [[step is not None for step in steps] for steps in by_time]
        for name in taken[0][0]:
            given[f"{file}|{name}"] = [[(s or taken[0])[0][name] for s in ss] for ss in by_time]
        expected |= {f"{file}|{n}": [step[1][n] for step in taken] for n in taken[0][1]}
    np.savez("given.npz", **given)
    subprocess.run([sys.executable, "-I", RUNTIME, "given.npz", "found.npz"], check=True)
    found = dict(np.load("found.npz"))
    assert set(found) == set(expected)
    for name, actions in expected.items():
        known = np.array([action for action in actions if action is not None])
        found[name] = found[name][[action is not None for action in actions]]
        assert len(np.unique(known, axis=0)) >= 3, "the policy is too dull to tell anything"
        np.testing.assert_allclose(found[name], known, rtol=1e-4, atol=1e-4, strict=True)
    return found


def metadata(file):
    return {entry.key: entry.value for entry in onnx.load(file).metadata_props}


@pytest.mark.parametrize(
    ("algo", "sees", "does", "masked", "keys"),
    [
        ("ppo", "vector", "lopsided", False, {}),
        ("a2c", "mixed", "doubles", False, {}),
        ("impala", "image", "choice", True, {"network__lstm": 4}),
        ("dqn", "with_mask", "choices", False, {"algo__dueling": True}),
        ("ddpg", "image", "bounded", False, {"algo__random_first_steps": 2}),
        ("td3", "short", "bounded", False, {"network__lstm": 4}),
        ("dqn", "short", "choices", False, {"network__gru": 4, "algo__quantiles": 3}),
        (
            "sac",
            "short",
            "bounded",
            False,
            {"network__transformer": 4, "network__head": "residual"},
        ),
        ("sac", "vector", "bounded", False, {"network__module": subject("Measured")}),
        ("ga", "vector", "whole", False, {}),
        ("es", "vector", "switches", True, {}),
        pytest.param(REINFORCE, "vector", "choice", True, {}, id="own"),
        pytest.param(subject("SUMMING"), "vector", "choices", False, {}, id="scratch"),
    ],
)
def test_onnxruntime_alone_acts_as_load_does(command, algo, sees, does, masked, keys):
    kwargs = {"sees": sees, "does": does, "masked": masked}
    save("Sampled", kwargs, algo, **keys)
    assert command("export", RUN, "--onnx", "out/p.onnx") == ("Wrote out/p.onnx\n", "")
    assert [path.name for path in Path("out").iterdir()] == ["p.onnx"]
    actions = assert_same_actions({"out/p.onnx": played_alone(kwargs)})["out/p.onnx|action"]
    space = subjects.ACTIONS[does]
    assert all(space.contains(action) for action in actions)
    if algo in ("ppo", "a2c"):
        assert np.isclose(actions, space.low).any()
        assert np.isclose(actions, space.high).any()
    has_state = "state" in [value.name for value in onnx.load("out/p.onnx").graph.input]
    assert has_state == (
        any(f"network__{key}" in keys for key in MEMORIES) or algo.endswith("SUMMING")
    )


def listed(steps):
    """With a Sequence as rows that start with 1, and an output for each part of an action."""
    for given, outputs in filter(None, steps):
        items = [given.pop(name) for name in list(given) if name.startswith("observation/")]
        given["observation"] = rows = np.zeros((64, 4), np.float32)
        for row, gear, speed in zip(rows, items[::2], items[1::2], strict=False):
            row[:] = 1, gear, *speed
        outputs |= fields(outputs.pop("action"), {}, "action")
    return steps


@pytest.mark.parametrize(("algo", "keys"), [("ppo", {"network__lstm": 4}), ("es", {})])
def test_lists_and_nested_actions_are_exported(command, algo, keys):
    kwargs = {"sees": "listed", "does": "nested", "masked": True}
    save("Sampled", kwargs, algo, network__item_size=4, **keys)
    command("export", RUN, "--onnx", "p.onnx")
    found = assert_same_actions({"p.onnx": list(map(listed, played_alone(kwargs)))})
    assert set(found) == {"p.onnx|action/aim", "p.onnx|action/rest/0"}


def test_agents_with_lists_and_nested_actions_are_exported(command):
    agents = dict.fromkeys("ab", ("listed", "nested"))
    save("Crowd", {"agents": agents}, network__item_size=4)
    command("export", RUN, "--onnx", "p.onnx")
    episodes = [listed(steps) for its in played_together(agents).values() for steps in its]
    assert_same_actions({"p.onnx": episodes})


def test_shared_policy_is_one_file_that_is_told_who_acts(command):
    save("Crowd", {"agents": EQUALS}, "mappo", agents__identify=True, network__lstm=4)
    command("export", RUN, "--onnx", "p.onnx", "--weights-json", "w.json")
    episodes = [
        [step and (step[0] | {"agent": place}, step[1]) for step in steps]
        for place, its in enumerate(played_together(EQUALS).values())
        for steps in its
    ]
    assert_same_actions({"p.onnx": episodes})
    assert json.loads(Path("w.json").read_text())["algorithm"] == "mappo"

    about = metadata("p.onnx")
    assert (about["format"], about["policy"]) == ("1", "shared")
    assert json.loads(about["agents"]) == ["a", "b", "c"]
    assert json.loads(about["spaces"])["action"]["start"] == -2
    assert all(word in about["usage"] for word in ("action_mask", "`agents`", "next_state"))
    onnx.checker.check_model("p.onnx", full_check=True)
    graph = onnx.load("p.onnx").graph
    axes = {v.type.tensor_type.shape.dim[0].dim_param for v in [*graph.input, *graph.output]}
    assert axes == {"batch"}
    assert b"graph.py" not in Path("p.onnx").read_bytes()


@pytest.mark.parametrize(
    ("agents", "algo", "keys", "stem"),
    [
        ({"a": ["with_mask", "choices"], "b": ["short", "bounded"]}, "maddpg", {}, "p"),
        (CHOOSERS, "ppo", {"agents__pad": True, "agents__identify": True}, "p.shared"),
        (STEERERS, "ppo", {"agents__pad": True}, "p.shared"),
    ],
    ids=["independent", "padded choices", "padded boxes"],
)
def test_unlike_agents_each_get_a_file(command, agents, algo, keys, stem):
    save("Crowd", {"agents": agents}, algo, **keys)
    printed = command("export", RUN, "--onnx", "p.onnx").out
    assert printed == f"Wrote {stem}.a.onnx\nWrote {stem}.b.onnx\n"
    assert_same_actions({f"{stem}.{a}.onnx": its for a, its in played_together(agents).items()})


@pytest.mark.parametrize("agents", [CHOOSERS, STEERERS], ids=["choices", "boxes"])
def test_central_policy_acts_for_those_that_are_present(command, agents):
    save("Crowd", {"agents": agents}, agents__policies="central")
    command("export", RUN, "--onnx", "p.onnx")
    played = list(played_together(agents).values())
    stale = [next(filter(None, its[0]))[0] for its in played]

    def joint(steps):
        inputs, outputs = {"present": [step is not None for step in steps]}, {}
        for number, step in enumerate(steps):
            for name, value in (step[0] if step else stale[number]).items():
                root, slash, rest = name.partition("/")
                inputs[f"{root}/{number}{slash}{rest}"] = value
            outputs[f"action/{number}"] = step and step[1]["action"]
        return inputs, outputs

    episodes = [list(map(joint, zip(*its, strict=True))) for its in zip(*played, strict=True)]
    assert_same_actions({"p.onnx": episodes})


def test_one_policy_can_be_chosen(command):
    keys = {"agents__policies": "independent", "agents__frozen": {"c": "random"}}
    save("Crowd", {"agents": EQUALS}, **keys)
    export = functools.partial(command, "export", RUN, "--onnx", "p.onnx", "--policy")
    assert "frozen as random. Choose from a, b." in export("c", status=2).err
    assert "no policy bb. Did you mean b?" in export("bb", status=2).err
    assert export("b").out == "Wrote p.onnx\n"
    assert_same_actions({"p.onnx": played_together(EQUALS)["b"]})


def test_module_that_branches_is_refused_and_nothing_is_written(command):
    save("Sampled", {}, network__module=subject("Branching"))
    older = onnx.ModelProto()
    onnx.helper.set_model_props(older, dict.fromkeys(["format", "spaces", "usage"], "older"))
    onnx.save(older, "p.onnx")
    printed = command("export", RUN, "--onnx", "p.onnx", "--weights-json", "w.json", status=2)
    cause, place, cure = printed.err.splitlines()
    assert cause.startswith("ONNX cannot express this policy")
    assert "subjects.py, line" in place
    assert "must not branch" in cure
    assert sorted(path.name for path in Path().iterdir()) == ["p.onnx", RUN]
    assert onnx.load("p.onnx") == older


def test_only_onnx_needs_the_extra(command, monkeypatch):
    save("Sampled", {})
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    error = command("export", RUN, "--onnx", "p.onnx", status=2).err
    assert "needs the extra repertory[onnx]" in error
    assert command("export", RUN, "--weights-json", "w.json").out == "Wrote w.json\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--onnx FILE or --weights-json FILE"),
        (["--onnx", "."], "Is a directory"),
        (["--onnx", "p", "--weights-json", "./p"], "Give each its own file"),
        (["--onnx", "p.onnx", "--policy", "a"], "this run has one agent"),
        (["--weights-json", "w.json", "--policy", "a"], "--policy is for --onnx"),
        (["--weights-json", f"{RUN}/w.json"], "Choose another path"),
    ],
)
def test_bad_flags_are_refused(command, flags, message):
    save("Sampled", {})
    assert message in command("export", RUN, *flags, status=2).err
