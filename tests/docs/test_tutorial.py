"""Follows docs/tutorial.md as a reader would, with the files and commands that the page shows.

A `python` or `yaml` block is saved under the last name in backticks before it, and a `diff` block
is applied to that file. An `sh` block is run, and a `text` block is what it should print.
"""

import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import yaml

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"
NEED_DOCKER_OR_A_CLUSTER = [
    "docker build",
    "docker push",
    "kubectl create",
    "kubectl apply",
    "kubectl logs",
]
NUMBER = r"-?\d+(?:[,.]\d+)*"


@dataclass
class Reader:
    folder: Path
    servers: ExitStack
    printed: dict[str, str] = field(default_factory=dict)
    shown: dict[str, str] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    changed_lines: int = 0

    def follow(self, page):
        for prose, language, block in re.findall(r"(.*?)^```(\w*)\n(.*?)^```", page, re.S | re.M):
            names = re.findall(r"`(\S+)`", prose)
            if language in ("python", "yaml"):
                (self.folder / names[-1]).write_text(block)
            elif language == "diff":
                self.edit(self.folder / names[-1], block)
            elif language == "sh":
                for command in block.replace("\\\n", "").splitlines():
                    self.run(command)
            elif language == "text":
                self.shown[list(self.printed)[-1]] = block
            else:
                assert language == "", f"Nothing checks a block of {language}."

    def edit(self, path, diff):
        """Each hunk's context must fit exactly one place, since the page gives no line numbers."""
        source = path.read_text()
        for hunk in re.split(r"^@@.*\n", diff, flags=re.M)[1:]:
            lines = hunk.splitlines(keepends=True)
            old = "".join(line[1:] for line in lines if line[0] in " -")
            new = "".join(line[1:] for line in lines if line[0] in " +")
            assert source.count(f"\n{old}") == 1, f"{path.name} does not have, just once:\n{old}"
            source = source.replace(old, new)
            self.changed_lines += sum(line[0] in "+-" for line in lines)
        path.write_text(source)

    def run(self, command):
        start = " ".join(command.split()[:2])
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        shell = ["sh", "-c", f"exec {command}"]
        options = {"cwd": self.folder, "env": os.environ | {"PATH": path}, "text": True}
        if start in NEED_DOCKER_OR_A_CLUSTER:
            self.skipped.append(start)
        elif start == "repertory serve":  # The page leaves it running in a second terminal.
            server = self.servers.enter_context(subprocess.Popen(shell, **options))
            self.servers.callback(server.kill)
        else:
            result = subprocess.run(shell, capture_output=True, timeout=240, **options)
            assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
            self.printed[command] = result.stdout

    def figures(self, command):
        return [float(number) for number in re.findall(NUMBER, self.printed[command])]


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with ExitStack() as servers:
        reader = Reader(tmp_path_factory.mktemp("tutorial"), servers)
        for path in PAGE.parents[1].glob("examples/docking.*"):
            shutil.copy(path, reader.folder)
        reader.follow(PAGE.read_text().replace("127.0.0.1:50061", f"127.0.0.1:{port}"))
    return reader


def without_figures(text):
    """On a busy machine, a run's seconds can also gain minutes."""
    return re.sub(NUMBER, "N", text).replace("N min N s", "N s")


def test_only_the_listed_commands_are_left_out(reader):
    assert reader.skipped == NEED_DOCKER_OR_A_CLUSTER


def test_commands_print_what_the_page_shows_apart_from_figures(reader):
    assert len(reader.shown) > 4
    for command, shown in reader.shown.items():
        if command.startswith("repertory compare"):  # Its columns' widths follow its figures.
            continue
        for part in without_figures(shown).split("..."):
            assert part in without_figures(reader.printed[command])


def test_policy_learns_to_hold_the_level(reader):
    mean_return, *_ = reader.figures("repertory evaluate runs/tank")
    assert mean_return > 85  # An untrained policy gets about 40, and a perfect one under 100.


def test_experiment_finds_the_setting_that_docks(reader):
    _, best, worst, _ = reader.printed["repertory compare sweeps/docking"].splitlines()
    assert best.startswith("algo.learning_rate=0.001 ")
    assert float(best.split()[2]) > 0.6 > float(worst.split()[2])


def test_plot_is_written(reader):
    assert (reader.folder / "runs/tank/plot.png").read_bytes().startswith(b"\x89PNG")


def test_auxiliary_loss_takes_under_ten_lines_and_calms_the_valve(reader):
    assert 0 < reader.changed_lines < 10
    # Over seeds, the ratio is about 0.25. With a weight of 0 it is near 1.
    _, plain_travel, smooth_error, smooth_travel = reader.figures("python compare.py")
    assert smooth_travel < 0.5 * plain_travel
    assert smooth_error < 0.1


def test_exported_policy_opens_the_valve_when_the_level_is_low(reader):
    low, at_target, high = reader.figures("python with_onnx.py")[1::2]
    assert low - 0.1 > at_target > high + 0.1


def test_served_policy_brings_the_level_to_its_target(reader):
    start, end = reader.figures("python with_grpc.py")
    assert abs(end - 1) < 0.1 < abs(start - 1)


def test_manifests_carry_the_readers_code_to_eight_actors(reader):
    objects = yaml.safe_load_all((reader.folder / "manifests.yaml").read_text())
    by_name = {(each["kind"], each["metadata"]["name"]): each for each in objects}
    (files,) = [each["data"] for (kind, _), each in by_name.items() if kind == "ConfigMap"]
    for name in ("tank.py", "tank_env.py", "mine.py"):
        assert (reader.folder / name).read_text() in files.values()
    assert by_name["Job", "tank-actors-0"]["spec"]["parallelism"] == 8
    assert ("Job", "tank-learner") in by_name
