"""Random spaces and episodes, through workers, blocks, the service, Redis and batching."""

import json
import tempfile
from pathlib import Path

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from repertory.extend.interface import Update
from repertory.runs.folder import RunFolder
from repertory_learner.loop import Learner
from repertory_learner.training import Training
from tests.builders import CPU, plan_for
from tests.fuzzing import times
from tests.learner.test_loop import an_actor, running
from tests.waiting import until

TOYS = Path(__file__).parents[1] / "path_toys.py"
RANGES = [
    ("float16", -6e4, 6e4),
    ("float32", -1e9, 1e9),
    ("float64", 1.7e9, 1.7e9 + 1),
    ("uint8", 0, 255),
    ("int8", -128, 126),
    ("uint16", 0, 2**16 - 2),
    ("uint32", 0, 2**32 - 2),
    ("int64", -(2**55), 2**55),
    ("bool", 0, 1),
]

sizes = st.lists(st.integers(1, 3), min_size=1, max_size=2)
discretes = st.tuples(st.just("Discrete"), st.integers(2, 4), st.integers(-2, 2))
categories = discretes | sizes.map(lambda n: ("MultiDiscrete", *n)) | st.just(("MultiBinary", 3))
boxes = st.builds(lambda kind, shape: ("Box", *kind, shape), st.sampled_from(RANGES), sizes)
amounts = st.builds(lambda shape: ("Box", "float32", -0.5, 2, shape), sizes)


def nestings(leaves):
    def nested(parts):
        kinds = st.sampled_from(["Dict", "Tuple"])
        lists = st.lists(parts, min_size=1, max_size=3)
        return st.builds(lambda kind, some: (kind, *some), kinds, lists)

    return st.recursive(leaves, nested, max_leaves=4)


@st.composite
def runs(draw):
    """The environment's name and arguments, and the run's keys."""
    keys = {"algo__name": draw(st.sampled_from(["ppo", "dqn"]))}
    keys["collect__block_length"] = draw(st.sampled_from([2, 6, 10]))
    keys["collect__balanced"] = draw(st.booleans())
    keys["replay__compressed"] = draw(st.booleans())
    if keys["algo__name"] == "dqn":
        keys |= {"algo__n_step": draw(st.integers(1, 3)), "algo__warmup_steps": 10}
        keys |= {"algo__batch_size": 4, "algo__updates_per_fetch": 4}
        keys["replay__prioritized"] = draw(st.booleans())
    kwargs = {"longest": draw(st.sampled_from([1, 4, 12])), "has_masks": draw(st.booleans())}
    actions = categories if keys["algo__name"] == "dqn" else nestings(categories | amounts)
    kwargs["action"] = draw(discretes if kwargs["has_masks"] else actions)
    if draw(st.integers(0, 3)):
        return "Diarist", kwargs | {"observation": draw(nestings(boxes | categories))}, keys
    stack = {"frames": draw(st.integers(2, 4)), "padding": draw(st.sampled_from(["reset", "zero"]))}
    return "stacked_diarist", kwargs | stack | {"observation": draw(boxes)}, keys


def batches_of(plan, client, folder):
    """All that the learner is given, until it has counted 100 steps."""
    training, batches = Training(plan, CPU), []

    def keep(batch, clock):
        batches.append(batch)
        training.counters.version += 1
        training._publish()
        return Update(1, {}, errors=batch.weight[0])

    training.learn = keep
    folder.create()
    with an_actor(client.address), running(Learner(training, folder, [client]).run) as learner:
        until(lambda: training.counters.env_steps > 100 or not learner.is_alive())
    return batches


def expected(shown, kwargs):
    """The leaves of the observation, from those of its episode so far."""
    if not (frames := kwargs.get("frames")):
        return shown[-1]
    (first,) = shown[0]
    before = first if kwargs["padding"] == "reset" else [0] * len(first)
    stack = [before] * frames + [frame for (frame,) in shown]
    return [[value for frame in stack[-frames:] for value in frame]]


def check_step(batch, row, window, entry, spaces, kwargs):
    inputs, shown = batch.inputs, entry["shown"]
    for at, so_far in ((row, shown[:-1]), (row + 1, shown)):
        found = [inputs.observations[leaf.name][at, window] for leaf in spaces.leaves]
        assert [leaf.flatten().tolist() for leaf in found] == expected(so_far, kwargs)
    action = spaces.by_leaf(spaces.for_env(batch.action[row, window][None].numpy()))
    assert [np.ravel(leaf).tolist() for leaf in action.values()] == entry["action"]
    assert (None if inputs.mask is None else inputs.mask[row, window].tolist()) == entry["mask"]
    assert inputs.is_first[row, window] == (len(shown) == 2)
    assert batch.terminated[row + 1, window] == entry["terminated"]
    assert not (entry["ends"] and batch.is_step[row + 1, window])


@settings(times(0.1), phases=[Phase.generate])  # Each example starts processes.
@given(run=runs())
def test_batch_holds_exactly_what_the_environment_gave(client, store, tmp_path, run):
    name, kwargs, keys = run
    store.flushall()
    diaries = Path(tempfile.mkdtemp(dir=tmp_path))
    keys = keys | {"collect__workers": True, "collect__streams": 3, "evaluation__episodes": 0}
    given_kwargs = json.loads(json.dumps(kwargs)) | {"diaries": str(diaries)}
    plan = plan_for(f"{TOYS}:{name}", given_kwargs, network__hidden=[4], **keys)
    for checked in diaries.iterdir():
        checked.unlink()
    batches = batches_of(plan, client, folder := RunFolder(diaries / "run"))

    lines = [line for path in diaries.glob("*.jsonl") for line in path.read_text().splitlines()]
    entries = {entry["reward"]: entry for entry in map(json.loads, lines)}
    found = []
    for batch in batches:
        for row, window in batch.is_step[:-1].nonzero().tolist():
            found.append(reward := batch.reward[row, window].item())
            check_step(batch, row, window, entries[reward], plan.spaces, kwargs)
    assert len(found) > 30
    assert folder.summary["env_steps"] == len(entries)
    if plan.layout.is_queue:
        assert len(set(found)) == len(found)
