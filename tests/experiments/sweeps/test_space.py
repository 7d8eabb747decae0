"""What `--over` means, and what a sweep refuses."""

import pytest

from repertory.experiments.sweeps.grid import grid_of
from repertory.experiments.sweeps.population import first_points
from repertory.experiments.sweeps.space import Range, name_of, read_space


def test_values_are_read_as_people_type_them():
    space = read_space(
        ["a = 1e-3, 0.001, 0.01,", "b=[64, 64],[8]", "c=null,true,Tanh", "d=1e-4..1"]
    )
    assert [axis.values for axis in space.values()] == [
        [0.001, 0.01],
        [[64, 64], [8]],
        [None, True, "Tanh"],
        [1e-4, 1],
    ]


def test_names_are_plain_and_differ_wherever_the_values_do():
    runs = grid_of(read_space(["algo.gamma=0.9,0.99"]), range(2))
    assert [name for name, *_ in runs][::3] == ["algo.gamma=0.9,seed=0", "algo.gamma=0.99,seed=1"]
    names = [name_of({"a": text}) for text in ("../x", "..-x", "A", "a", "é" * 300, "è" * 300)]
    assert len({name.lower() for name in names}) == 6
    assert all("/" not in name and len(name) < 100 for name in names)


def test_population_starts_spread_out_and_stays_in_its_range():
    points = first_points({"a": Range(1e-4, 1.0), "b": Range(0, 8)}, 4, seed=0)
    assert sorted(p["a"] for p in points) == pytest.approx(
        [10**-x for x in (3.5, 2.5, 1.5, 0.5)], 1e-4
    )
    assert sorted(p["b"] for p in points) == [1, 3, 5, 7]
    assert Range(1e-4, 1e6).nudged(1, True) == pytest.approx(10)
    assert [Range(0, 2).nudged(value, True) for value in (1, 2)] == [2, 2]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--over=algo.gamma"], "write KEY=A,B"),
        (["--over=algo.gamma=0.9..0.99"], "add --search N"),
        (["--over=algo.gamma=0.9..0.1", "--search=3"], "the lower one first"),
        (["--over=collect.stream=1,2"], "Did you mean collect.streams?"),
        (["--over=collect.streams=8,0"], "--over collect.streams: collect.streams must be"),
        (["--over=seed=1,2"], "Use --seeds"),
        (["--search=3"], "Name the keys to vary"),
        (["--over=steps=1,2", "--seeds=9000"], "has 18,000 runs"),
        (["--over=steps=1,2", "--print=docker"], "Write --print slurm"),
    ],
)
def test_sweep_that_cannot_work_is_refused_and_leaves_nothing(command, tmp_path, flags, complaint):
    assert complaint in command("sweep", "cartpole-ppo", "--out=sweep", *flags, status=2).err
    assert not list(tmp_path.iterdir())


def test_space_is_described_as_stored_sweeps_have_it():
    described = repr(read_space(["a=1,x", "b=1..2"]))
    assert described == "{'a': Choices(values=[1, 'x']), 'b': Range(low=1, high=2)}"
