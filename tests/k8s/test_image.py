"""Follows the Dockerfile without Docker, and reads compose.yaml as Compose does."""

import fnmatch
import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from repertory.k8s.pods import USER
from tests.k8s.tools import ROOT, containers, kustomized, parsed, pods_of
from tests.programs import output, program


def stages():
    """The instructions of each, after those of the stage that it starts from."""
    found = {}
    for line in (ROOT / "Dockerfile").read_text().splitlines():
        word, _, rest = line.partition(" ")
        if word == "FROM":
            parent, _, name = rest.split()
            steps = found[name] = list(found.get(parent, []))
        elif word.isupper():
            steps.append((word, rest))
    return found


def is_in_context(name):
    rules = (ROOT / ".dockerignore").read_text().split()
    return [rule for rule in rules if fnmatch.fnmatch(name, rule.lstrip("!"))][-1].startswith("!")


def build(stage, folder):
    """Runs a stage with its own folder in place of `/`, and returns its variables."""
    root = here = folder / stage
    env = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
    env |= {"PATH": f"{folder}/bin:{os.defpath}", "PIP_COMPILE": "0"}  # That halves the time.

    def rooted(text, root=root):
        return re.sub(r"(?<![^\s=])/", f"{root}/", text)

    root.mkdir()
    for word, rest in stages()[stage]:
        if word == "WORKDIR":
            (here := Path(rooted(rest))).mkdir()
        elif word == "ENV":
            env |= dict(
                pair.split("=") for pair in rooted(rest).replace("$PATH", env["PATH"]).split()
            )
        elif word == "RUN" and not rest.startswith("useradd"):
            output("sh", "-c", rooted(rest), cwd=here, env=env)
        elif word == "COPY":
            *names, target = rest.split()
            if names[0].startswith("--from="):
                sources = [Path(rooted(names[1], folder / names[0].removeprefix("--from=")))]
            else:
                sources = [ROOT / name for name in names if is_in_context(name)]
            for source in sources:
                copy = shutil.copytree if source.is_dir() else shutil.copy
                copy(source, here / rooted(target))
    return env


def test_install_steps_work_on_just_the_files_that_are_copied(tmp_path):
    output(sys.executable, "-m", "venv", tmp_path)
    try:
        build("wheel", tmp_path)
        env = build("cpu", tmp_path)

        def run(*command):
            return output(*command, env=env, cwd=tmp_path / "cpu/runs")

        assert "Ready to train" in run("repertory", "check", "lunarlander-ppo")
        run("python", "-c", "import repertory_actor.loop, repertory_replay.serve, ale_py, mpe2")
        for name in ("repertory-actor", "repertory-learner", "repertory-replay", "torchrun"):
            assert shutil.which(name, path=env["PATH"])
        installed = {normalized(p["name"]) for p in json.loads(run("pip", "list", "--format=json"))}
        pinned = re.findall(r"(?m)^(\S+)==", (ROOT / "requirements-image.txt").read_text())
        unpinned = installed - {"pip", "repertory", *pinned}
        assert {name for name in unpinned if not re.match("nvidia|cuda|triton", name)} == set()
    finally:
        shutil.rmtree(tmp_path)  # It takes a gigabyte, and pytest would keep it.


def normalized(name):
    return name.lower().replace("_", "-")


def test_cuda_target_takes_the_same_steps_and_neither_runs_as_root():
    assert stages()["cuda"] == [step for step in stages()["cpu"] if step[0] != "ARG"]
    assert stages()["cuda"][-1] == ("USER", str(USER))


def test_image_pins_the_versions_that_are_tested():
    pins = (ROOT / "requirements-image.txt").read_text().splitlines()
    tested = re.findall(r"(?m)^(?:torch|gymnasium)==.*", (ROOT / "constraints.txt").read_text())
    assert len(tested) == 2
    assert set(tested) <= set(pins)


@pytest.mark.slow
def test_compose_needs_its_secrets_and_agrees_with_the_manifests():
    command = [program("docker-compose"), "--env-file=/dev/null", "config", "--format=json"]
    with pytest.raises(AssertionError, match="required variable"):
        output(*command, cwd=ROOT, env={})
    names = ("ACTOR_TOKEN", "LEARNER_TOKEN", "REDIS_PASSWORD", "GRAFANA_PASSWORD")
    given = {name: name.lower().replace("_", "-") for name in names}
    services = json.loads(output(*command, cwd=ROOT, env=given))["services"]

    objects = parsed(kustomized("overlays/cpu")) + parsed(kustomized("overlays/monitoring"))
    twins = {each["name"]: each for pod in pods_of(objects) for each in containers(pod)}
    assert set(services) == set(twins) - {"results"}
    for name, service in services.items():
        assert service["image"] == twins[name]["image"]
        variables = {variable["name"]: variable for variable in twins[name].get("env", [])}
        assert set(service.get("environment", [])) == set(variables) - {"REPERTORY_DEVICE"}
        for key, variable in variables.items():
            if "valueFrom" in variable and name != "grafana":
                assert service["environment"][key] == variable["valueFrom"]["secretKeyRef"]["key"]
        for volume in service.get("volumes", []):
            assert volume["type"] == "volume" or Path(volume["source"]).exists()
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
