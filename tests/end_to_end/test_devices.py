"""A device with only the small client package, in its own process, against a real run."""

import importlib.metadata
import json
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

from benchmarks.proxy import Proxy
from repertory.experience.rows import is_step
from tests.end_to_end.commands import FEW_UPDATES, TD3, repertory, status_when
from tests.fork_server import cold
from tests.ports import free_address
from tests.waiting import has_ended, until

ROOT = Path(__file__).parents[2]
CLIENT = ROOT / "repertory/client"
SPACES = {
    "observation": {"type": "Box", "shape": 2},
    "action": {"type": "Box", "shape": 1, "low": -1, "high": 1},
}


def project(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


def link_requirements(requirements, site):
    """Links the packages that pip would install, from those that the tests have."""
    for requirement in map(Requirement, requirements):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            package = importlib.metadata.distribution(requirement.name)
            for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                if not (site / top).exists():
                    (site / top).symlink_to(package.locate_file(top))
            link_requirements(package.requires or (), site)


@pytest.fixture
def start_device(tmp_path):
    """Starts the device in a Python that finds only the client's wheel and its requirements."""
    site, started = tmp_path / "site", []
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=CLIENT, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("repertory_client-*-py3-none-any.whl")
    zipfile.ZipFile(wheel).extractall(site)
    link_requirements(project(CLIENT)["dependencies"], site)
    program = shutil.copy(Path(__file__).with_name("device_program.py"), site)

    def start(address, first):
        with cold():
            command = [sys.executable, "-S", "-E", program, address, tmp_path, str(first)]
            started.append(subprocess.Popen(command))
        return started[-1]

    yield start
    for device in started:
        device.kill()
        device.wait()


def test_client_has_the_version_and_the_bounds_of_the_whole_package():
    whole, client = project(ROOT), project(CLIENT)
    assert client["version"] == whole["version"]
    known = {*whole["dependencies"], *whole["optional-dependencies"]["devices"]}
    assert {each.partition(";")[0] for each in client["dependencies"]} <= known


def test_every_step_is_stored_once_over_cuts_and_kills(out, start, start_device, tmp_path):
    keys = {**TD3, **FEW_UPDATES, "algo.warmup_steps": 50, "collect.block_length": 8}
    Path("run.json").write_text(json.dumps({"env": {"spaces": SPACES}, **keys, "steps": 10**6}))
    address = free_address()
    relay = Proxy(address, round_trip=0.08)
    run = start("repertory", "train", "run.json", "--out", out, "--listen", address)

    def ledger(first):
        path = tmp_path / f"ledger-{first}"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return {int(number): np.float32(action) for number, action in map(str.split, lines)}

    def take_steps(device, first, count=40):
        wanted = len(ledger(first)) + count
        until(lambda: device.poll() is not None or len(ledger(first)) >= wanted)
        assert device.poll() is None

    device = start_device(relay.address, 0)
    take_steps(device, 0)
    assert "uniformly random" in run.output
    relay.hang_up()
    status_when(out, lambda status: status.progress.updates and status.actors[0].devices)
    assert "arm: policy " in repertory("status", out).stdout

    # The run dies with steps under way, and the device goes on without it.
    children = run.process.children(recursive=True)
    run.process.kill()
    until(lambda: all(has_ended(child.pid) for child in children))
    take_steps(device, 0)
    run = start("repertory", "resume", out, "--listen", address)
    status_when(out, lambda status: status.tables and status.tables[0].inserted_blocks)

    # The device dies with steps that only its spool has.
    relay.cut()
    take_steps(device, 0)
    device.kill()
    device.wait()
    relay.hang_up()
    relay.heal()
    device = start_device(relay.address, 10**5)
    take_steps(device, 10**5)
    (tmp_path / "stop").touch()
    assert device.wait(600) == 0
    assert not list((tmp_path / "spool").rglob("*.steps"))

    repertory("dump", out, "--to", "all.npz")
    dump = np.load("all.npz")
    new = slice(*dump["new_rows"])
    steps = is_step(dump["flags"][:, new])
    rewards, actions = dump["reward"][:, new][steps], dump["action"][:, new][steps][:, 0]
    stored, taken = dict(zip(rewards.tolist(), actions, strict=True)), ledger(0) | ledger(10**5)
    # It was killed before `step` had returned, or while a busy machine held up the last writes.
    for interrupted in sorted(ledger(0), reverse=True)[:5]:
        if interrupted in stored:
            break
        del taken[interrupted]
    assert len(stored) == len(rewards)
    assert stored == taken
    assert (dump["observation"][:, new][steps][:, 0] == rewards - 1).all()
    assert dump["version"][:, new][steps].max() > 0
