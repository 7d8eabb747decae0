"""An output replaces an earlier one of its own kind, and no other file."""

import json
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import onnx
import pytest
from matplotlib.figure import Figure

import repertory
from repertory.errors import InputError
from repertory.rendering.video import Video, writing
from tests.cli.folders import scored
from tests.cli.test_evaluate import untrained

FRAME = np.zeros((8, 8, 3), np.uint8)
EXPORT = ["export", "run", "--weights-json"]
RECORD = ["evaluate", "run", "--episodes=1", "--record"]


@pytest.fixture
def run(command):
    folder = untrained("run", "CartPole-v1")
    folder.metrics.write_text(json.dumps(scored(10, 1.0)) + "\n")
    return folder


def refused(command, *arguments):
    """The last argument is the file."""
    before = Path(arguments[-1]).read_bytes()
    error = command(*arguments, status=2).err
    assert f"{arguments[-1]} exists, and is no" in " ".join(error.split())
    assert Path(arguments[-1]).read_bytes() == before


def save_demonstrations(path):
    env = gymnasium.make("CartPole-v1")
    episode = {"observations": np.zeros((2, 4)), "actions": [1], "rewards": [1.0]}
    episodes = [episode | {"terminated": True}]
    repertory.save_demonstrations(path, episodes, env.observation_space, env.action_space)


def test_runs_own_files_are_never_replaced(command, run):
    run.episodes.touch()
    for name in ("run.json", "config.yaml", "episodes.jsonl", "checkpoints/latest.safetensors"):
        refused(command, *EXPORT, f"run/{name}")
        refused(command, "export", "run", "--onnx", f"run/{name}")
    with (run.videos / "step-5.mp4").open("wb") as file:
        (video := Video(file, "mp4")).add(FRAME, 10)
        video.close()
    refused(command, "evaluate", "run", "--video", "run/videos/step-5.mp4")
    command(*RECORD, "first.npz")
    (run.path / "data").mkdir(exist_ok=True)
    shutil.copy("first.npz", "run/data")
    refused(command, *RECORD, "run/data/first.npz")


def test_users_files_with_the_same_suffix_are_never_replaced(command, run):
    Path("notes.json").write_text('{"format": 1, "weights": "heavy"}')
    np.savez("log.npz", observation=np.zeros(3))
    onnx.save(onnx.helper.make_model(onnx.GraphProto()), "theirs.onnx")
    Figure().savefig("paper.png")
    refused(command, *EXPORT, "notes.json")
    refused(command, "export", "run", "--onnx", "theirs.onnx")
    refused(command, "plot", "run", "--out", "paper.png")
    refused(command, *RECORD, "log.npz")
    refused(command, "dump", "run", "--to", "log.npz")
    with pytest.raises(InputError, match=r"log\.npz exists"):
        save_demonstrations("log.npz")


def test_kinds_of_npz_are_told_apart(command, run):
    for _ in range(2):
        save_demonstrations("shown.npz")
        command(*RECORD, "played.npz")
    refused(command, *RECORD, "shown.npz")
    refused(command, "dump", "run", "--to", "played.npz")
    with pytest.raises(InputError, match=r"played\.npz exists"):
        save_demonstrations("played.npz")


def test_earlier_outputs_and_empty_files_are_replaced(command, run):
    Path("w.json").touch()
    for _ in range(2):
        command(*EXPORT, "w.json")
    assert json.loads(Path("w.json").read_text())["algorithm"] == "ppo"
    for name in ("p.png", "p.svg", "p.pdf") * 2:
        assert command("plot", "run", "--out", name).out == f"Wrote {name}\n"
    Figure().savefig("run/plot.png")
    assert command("plot", "run").out == "Wrote run/plot.png\n"


@pytest.mark.parametrize("kind", ["mp4", "webm", "gif"])
def test_earlier_video_is_replaced(tmp_path, kind):
    sizes = []
    for frames in (1, 20):
        with writing(path := tmp_path / f"v.{kind}") as video:
            for _ in range(frames):
                video.add(FRAME, 10)
        sizes.append(path.stat().st_size)
    assert sizes[0] < sizes[1]
