"""Users' text stays text, wherever it goes."""

import io
import json
from contextlib import closing
from xml.etree import ElementTree

import pytest
import yaml
from gymnasium import spaces
from prometheus_client import start_http_server
from rich.console import Console

from repertory.cli.display import _panel
from repertory.config.draft import Draft
from repertory.deploy.k8s.bundle import Bundle
from repertory.deploy.k8s.objects import render
from repertory.deploy.local.scrape import Scrape, _metrics_at
from repertory.envs.outputs.infos import Infos
from repertory.errors import InputError, RunError
from repertory.experiments.plots.figure import plot
from repertory.runs.folder import RunFolder
from repertory.runs.listing import find_runs
from repertory.runs.results import progress_in
from repertory.spaces.agent import Spaces
from repertory.system.user_code import find_callable, users_code
from repertory.transport.refusals import Malformed
from repertory.v1.experience_pb2 import Report, Total
from repertory.v1.replay_pb2 import AttendRequest, GetStatusResponse, OpenRunRequest
from repertory_learner import metrics
from repertory_learner.reporting.records import Records
from repertory_replay.run import checked_layout
from tests.builders import copies_of
from tests.cli.folders import line, recorded
from tests.fuzzing import NAMES
from tests.replay.tables import queue, spec_of

SENT = [*NAMES[:-1], r"caf\udce9"]
SHOWN = [*NAMES[:-3], r"\x1b[2Jwiped", r"first\nsecond\rthird\u2028fourth\x85", r"caf\udce9"]
SCORES = {name: float(number) for number, name in enumerate(NAMES)}


class Unspeakable(Exception):
    def __str__(self):
        raise TypeError


def test_prometheus_gets_each_name_as_one_label():
    metrics.show_parts("awkward", {"agents": SCORES})
    server, _ = start_http_server(0, "127.0.0.1")
    status = GetStatusResponse(metrics_address=f"127.0.0.1:{server.server_port}")
    with server, closing(Scrape("127.0.0.1:0")) as scrape:
        scrape.start("".join(NAMES), lambda: [status])
        page = _metrics_at(scrape.address)
        server.shutdown()
    samples = [s for metric in page for s in metric.samples if s.labels.get("kind") == "awkward"]
    for sample in samples:
        metrics._AGENT_RETURN.remove("awkward", sample.labels["agent"])
    assert [(s.labels["agent"], s.labels["run"]) for s in samples] == [
        (name, "".join(SENT)) for name in SENT
    ]


def test_records_and_tensorboard_keep_each_name_apart(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    (folder := RunFolder(tmp_path / "run")).create()
    counters = dict.fromkeys(["env_steps", "updates", "wall_seconds", "episodes"], 1)
    with closing(Records(folder, tensorboard=True)) as records:
        records.training(counters, {}, {"agents": SCORES})
        records.evaluation(counters, {"mean_return": 1.0, "episodes": 1, "agents": SCORES})
    lines = folder.metrics.read_text("ascii").splitlines()
    assert [json.loads(text)["agents"] for text in lines] == [SCORES] * 2
    tags = EventAccumulator(str(folder.tensorboard)).Reload().Tags()["scalars"]
    wanted = {f"{kind}_agents/{name}" for kind in ("training", "evaluation") for name in SHOWN}
    assert {tag for tag in tags if "_agents" in tag} == wanted


def test_listing_gives_each_run_one_line(command, tmp_path):
    for number, name in enumerate(NAMES):
        recorded(tmp_path / f"{number}{name}")
    lines = command("runs", tmp_path).out.splitlines()
    assert [text.partition("  ")[0] for text in lines[1:]] == [
        f"{tmp_path}/{number}{name}" for number, name in enumerate(SHOWN)
    ]


def test_live_display_shows_names_as_they_are():
    status = GetStatusResponse(progress={"returns": [{"name": name} for name in NAMES[:-1]]})
    console = Console(file=io.StringIO(), width=500)
    console.print(_panel(progress_in(status)))
    assert console.file.getvalue().splitlines()[-1] == " 0, ".join(SHOWN[:-1]) + " 0"


def test_plot_keeps_runs_apart_whose_labels_look_alike(tmp_path):
    for number, name in enumerate([*NAMES[-4:-1], SHOWN[-2]]):
        recorded(tmp_path / str(number), [line("training", 9, entropy=1)], tag=name)
    plot(find_runs([tmp_path])[0], tmp_path / "p.svg")
    texts = [text.text for text in ElementTree.parse(tmp_path / "p.svg").findall(".//{*}text")]
    assert [text for text in texts if "algo.tag" in text] == [
        f"ppo, algo.tag={name} (seed 0)" for name in [*SHOWN[-4:-1], SHOWN[-2]]
    ]


def test_info_keys_can_be_sent_and_stay_apart():
    infos = Infos(Spaces.of(spaces.Discrete(2), spaces.Discrete(2)), {}, 1)
    alike = {"x" * 200 + "a": 1, "x" * 200 + "b": 2, "caf\udce8": 3}
    for _ in range(2):
        infos.count(SCORES | alike | {"huge": 10**400, "large": 1e308}, is_final=False)
    report = Report(totals={name: Total(sum=total) for name, (total, _) in infos.drain().items()})
    assert [report.totals[f"info/{name}"].sum / 2 for name in SENT] == list(SCORES.values())
    assert len(report.totals) == len(NAMES) + len(alike)
    assert max(map(len, report.totals)) == 80


@pytest.mark.parametrize("error", [OSError("".join(NAMES) + "x" * 10**5), Unspeakable()], ids=type)
def test_any_exception_can_be_sent_and_shown(error):
    faults = copies_of("Toy").faults
    with pytest.raises(RunError) as repeated:  # noqa: PT012
        while True:
            faults.note(0, 1, error)
    with pytest.raises(RunError) as once, users_code("Trying"):
        raise error
    assert all(text.isprintable() for text in AttendRequest(faults=faults.drain()).faults)
    for failure in (repeated, once):
        text = AttendRequest(failure=str(failure.value)).failure
        assert text.replace("\n", "").isprintable()
        assert type(error).__name__ in text
        assert len(text) < 21_000


@pytest.mark.parametrize("name", [*NAMES[:-1], "a}:b", "ok\n"])
def test_no_name_gets_into_a_redis_key(name):
    named = queue()
    named.spec.name = name
    for spec in (spec_of(queue(), run_id=name), spec_of(named)):
        with pytest.raises(Malformed, match="letters, digits"):
            checked_layout(OpenRunRequest(spec=spec, epoch=1))


def test_default_folder_is_inside_runs_whatever_the_environments_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = RunFolder.unnamed("../../Zoë\n$(x)", "PPO").path
    assert str(path) == "runs/zo-x-ppo-1"


def test_code_is_found_and_shipped_whatever_its_files_are_called(tmp_path):
    (folder := tmp_path / "Mes jeux é $(x)").mkdir()
    (folder / "my env.v2.py").write_text(code := "def make(): return 'é\x85'\r\n", "utf-8")
    (folder / "a.txt").write_text("09")
    assert find_callable(f"{folder}/my env.v2.py:make")() == "é\x85"
    draft = Draft()
    draft.update({"env": "my env.v2.py:make", "env.kwargs.names": NAMES[:-1]}, "test", folder)
    text = render([Bundle.pack(draft, [folder], []).config_map("files", {})])
    data = yaml.safe_load(text)["data"]
    assert data["1-my-env.v2.py"] == code
    assert yaml.safe_load(data["config.yaml"])["env"]["kwargs"]["names"] == NAMES[:-1]
    assert "0-a.txt: '09'" in text  # Kubernetes would read a number.
    (folder / NAMES[-1]).touch()
    with pytest.raises(InputError, match=r"caf\\udce9 is not UTF-8"):
        Bundle.pack(draft, [folder], [])
