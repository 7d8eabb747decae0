"""Follows docs/tutorial.md as a reader would, with the files and commands that the page shows.

A `python` or `yaml` block is saved under the last name in backticks before it, and a `diff` block
is applied to that file. An `sh` block is run, and a `text` block is what it should print.
"""

import json
import re
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import onnxruntime
import pytest
import yaml

from tests.docs.pages import ROOT, code_spans, read, section

PROGRAMS = {"python": sys.executable, "repertory": str(Path(sys.executable).with_name("repertory"))}
NUMBER = r"-?\d+(?:[,.]\d+)*"


@dataclass
class Reader:
    folder: Path
    servers: ExitStack
    printed: dict[str, str] = field(default_factory=dict)
    shown: dict[str, str] = field(default_factory=dict)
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
        """Starts it without a shell, so that tests/fork_server.py spares it the slow imports."""
        line, _, redirection = command.partition(" > ")
        program, *arguments = shlex.split(line)
        words = [PROGRAMS[program], *arguments]
        if arguments[0] == "serve":  # The page leaves it running in a second terminal.
            server = self.servers.enter_context(subprocess.Popen(words, cwd=self.folder))
            self.servers.callback(server.kill)
            return
        result = subprocess.run(words, cwd=self.folder, capture_output=True, text=True, timeout=240)
        assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
        self.printed[command] = result.stdout
        if redirection:
            (self.folder / redirection).write_text(result.stdout)

    def figures(self, command):
        return [float(number) for number in re.findall(NUMBER, self.printed[command])]


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with ExitStack() as servers:
        reader = Reader(tmp_path_factory.mktemp("tutorial"), servers)
        for path in ROOT.glob("examples/docking.*"):
            shutil.copy(path, reader.folder)
        reader.follow(read("tutorial.md").replace("127.0.0.1:50061", f"127.0.0.1:{port}"))
    return reader


def without_figures(text):
    """On a busy machine, a run's seconds can also gain minutes."""
    return re.sub(NUMBER, "N", text).replace("N min N s", "N s")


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
    # Over seeds, the ratio is about 0.35. With a weight of 0 it is near 1.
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


def undocumented(names, *headings):
    """The names that these sections of the reference to file formats do not have."""
    page = read("reference/formats.md")
    spans = [span for heading in headings for span in code_spans(section(page, heading))]
    return sorted(set(names) - {span.rstrip("/") for span in spans})


def test_reference_describes_the_files_of_a_run(reader):
    run = reader.folder / "sweeps/docking/algo.learning_rate=0.001,seed=0"
    files = [path.name for path in run.iterdir() if path.suffix not in (".lock", ".png")]
    assert undocumented(files, "Run folder") == []

    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    assert undocumented([line["kind"] for line in lines], "Metrics log") == []
    # A training line has the algorithm's own diagnostics.
    keys = [key for line in lines if line["kind"] != "training" for key in line]
    assert undocumented(keys, "Metrics log") == []


def test_reference_describes_the_exported_file(reader):
    policy = onnxruntime.InferenceSession(reader.folder / "tank.onnx")
    names = [each.name for each in policy.get_inputs() + policy.get_outputs()]
    assert undocumented(names, "ONNX") == []
    assert undocumented(policy.get_modelmeta().custom_metadata_map, "Metadata") == []


@pytest.mark.parametrize(
    "arguments",
    ["evaluate runs/tank --episodes 2", "runs", "compare sweeps/docking --episodes 2"],
)
def test_reference_describes_the_json_that_commands_print(reader, arguments):
    command = f"repertory {arguments} --json"
    reader.run(command)
    printed = json.loads(reader.printed[command])
    keys = printed[0] if isinstance(printed, list) else printed
    assert undocumented(keys, "JSON output") == []
