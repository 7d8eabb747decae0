import contextlib
import json
import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pygame
import pytest

import repertory
from repertory.config.draft import Draft
from repertory.planning.preflight import prepare
from repertory.rendering.screen import Screen
from repertory.runs.folder import RunFolder
from repertory.trained.scoring import Evaluation
from repertory_learner.training import Training
from tests.builders import CPU, plan_for, toy
from tests.end_to_end.commands import BIN
from tests.painters import painter, watched

EVALUATE = [BIN / "repertory", "evaluate"]


def untrained(path, env_id, **env):
    """A run's folder, with a checkpoint."""
    folder = RunFolder(Path(path))
    folder.create()
    prepared = prepare(Draft({"env": {"id": env_id, **env}}), spare_copy=True)
    prepared.settle(folder)
    Training(prepared.plan, CPU).checkpoint().save(folder.checkpoint("latest"))
    return folder


def save_other_weights(folder, env_steps):
    """Returns what they earn in Echo."""
    training = Training(prepare(Draft.read(folder.config)).plan, CPU)
    training.counters.env_steps = env_steps
    checkpoint, rng = training.checkpoint(), np.random.default_rng(env_steps)
    for name, array in checkpoint.parts["policy"].items():
        if name.endswith("bias"):
            array += rng.uniform(-0.5, 0.5, array.shape)
    checkpoint.save(folder.checkpoint("latest"))
    return float(repertory.load(folder.path).act([1.0])[0])


@contextlib.contextmanager
def watching(folder, *flags):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    env = os.environ | {"SDL_VIDEODRIVER": "dummy"}
    with subprocess.Popen([*EVALUATE, folder.path, "--render", *flags], env=env, **pipes) as child:
        try:
            yield child
        finally:
            child.kill()


def test_video_holds_three_episodes_and_the_score_is_printed(command):
    untrained("run", painter("Painter"))
    printed = command("evaluate", "run", "--video", "films/v.mp4").out
    assert "mean return 5 +/- 0 (95%) over 3 episodes" in printed
    assert printed.endswith("Wrote films/v.mp4\n")
    levels = watched("films/v.mp4")[0].mean((1, 2, 3))
    assert levels == pytest.approx([0, 40, 80, 120, 160, 200] * 3, abs=3)


def test_failed_video_leaves_the_older_file_alone(command):
    untrained("run", painter("Smudged"))
    untrained("sound", painter("Unasked"))
    command("evaluate", "sound", "--video", "v.mp4")
    older = Path("v.mp4").read_bytes()
    assert "out of ink" in command("evaluate", "run", "--video", "v.mp4", status=1).err
    assert sorted(path.name for path in Path().iterdir()) == ["run", "sound", "v.mp4"]
    assert Path("v.mp4").read_bytes() == older


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--video", "v.avi"], "must end in .mp4, .webm or .gif"),
        (["--video", "run/run.json/v.mp4"], "Choose another --video"),
        (["--video", "v.mp4"], "cannot render: it has no render()"),
        (["--render"], "cannot render: it has no render()"),
    ],
)
def test_what_cannot_be_filmed_is_refused(command, flags, message):
    untrained("run", toy("Toy"))
    assert message in command("evaluate", "run", *flags, status=2).err


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there is always a display")
def test_render_without_a_display_points_to_video(command, monkeypatch):
    untrained("run", painter("Painter"))
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    error = command("evaluate", "run", "--render", status=2).err
    assert re.fullmatch(r"--render needs a display.*Use --video FILE instead.\n", error)


@pytest.mark.parametrize(("configured", "asked"), [(None, "human"), ("rgb_array", "rgb_array")])
def test_render_asks_for_a_window_unless_the_config_needs_frames(command, configured, asked):
    kwargs = {"log": "log", "render_mode": configured, "length": 1}
    untrained("run", painter("Painter"), kwargs=kwargs)
    assert "over 3 episodes" in command("evaluate", "run", "--render").out
    assert Path("log").read_text().splitlines()[-2:] == [f"made {asked}", "closed"]


@pytest.mark.parametrize("name", ["Unasked", "ignoring"])
def test_our_window_shows_the_frames_until_it_is_closed(command, name):
    latest = untrained("run", painter(name)).checkpoint("latest")
    with contextlib.closing(Screen("title")) as window:
        evaluation = Evaluation(latest, 2, window=window)
        evaluation.run([0])
        assert pygame.display.get_surface().get_at((9, 9))[:3] == (200, 200, 200)
        pygame.event.post(pygame.event.Event(pygame.QUIT))
        with pytest.raises(KeyboardInterrupt):
            evaluation.run([1])
    assert evaluation.scores.returns == [5]


def test_single_instance_is_not_made_twice(command):
    folder = untrained("run", painter("Painter"), single_instance=True)
    with folder.lock("learner"):
        assert "env.single_instance" in command("evaluate", "run", "--render", status=2).err
    assert "over 100 episodes" in command("evaluate", "run").out


def test_watching_plays_as_many_episodes_as_asked(command):
    with untrained("run", painter("Echo")).lock("learner"):
        printed = command("evaluate", "run", "--render", "--episodes", 4, "--json")
    assert json.loads(printed.out)["episodes"] == 4
    assert printed.err.count("Episode") == 4


@pytest.mark.slow
def test_watching_waits_then_follows_the_checkpoints_until_the_run_ends(tmp_path):
    folder = untrained(tmp_path, painter("Echo"))
    folder.checkpoint("latest").unlink()
    with folder.lock("launcher") as lock, watching(folder) as child:
        assert any("Waiting for the run's first checkpoint" in text for text in child.stderr)
        earned = []
        for steps in (100, 200):
            earned.append(save_other_weights(folder, steps))
            text = next(text for text in child.stdout if text.endswith(f"of step {steps}\n"))
            assert float(re.search("return (.*?),", text)[1]) == pytest.approx(earned[-1], rel=0.01)
        assert abs(earned[0] - earned[1]) > 1
        lock.close()
        assert "latest: mean return" in child.stdout.read()
        assert child.wait() == 0


@pytest.mark.slow
def test_ctrl_c_ends_the_watching_with_a_result(tmp_path):
    folder = untrained(tmp_path, painter("Echo"))
    with folder.lock("learner"), watching(folder, "--json") as child:
        assert any(text.startswith("Episode 5:") for text in child.stderr)
        child.send_signal(signal.SIGINT)
        assert json.loads(child.stdout.read())["episodes"] >= 5
        assert child.wait() == 0


def test_progress_counts_episodes_as_they_end(tmp_path):
    plan = plan_for("Counting", {"length": 1, "stagger": 1}, collect__streams=4)
    Training(plan, CPU).checkpoint().save(tmp_path / "c.safetensors")
    counts = []
    Evaluation(tmp_path / "c.safetensors", 6).run(range(6), counts.append)
    assert counts == [1, 2, 3, 4, 5, 6]


@pytest.mark.slow
def test_bar_goes_to_a_terminal_and_json_stays_alone(tmp_path, command):
    untrained("run", painter("Painter"))
    assert "of 100 episodes" not in command("evaluate", "run").err
    ours, theirs = pty.openpty()
    arguments = [*EVALUATE, "run", "--json", "--video", "v.gif"]
    env = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=theirs, env=env) as child:
        os.close(theirs)
        shown = b""
        with os.fdopen(ours, "rb", 0) as terminal, contextlib.suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
        assert json.loads(child.stdout.read())["returns"] == [5, 5, 5]
    assert b"3 of 3 episodes" in shown
    assert b"made rgb_array" in shown
