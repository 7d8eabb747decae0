import importlib.util
import io
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from repertory.config.schema import EnvConfig
from repertory.envs.make.factory import EnvFactory
from repertory.envs.step.copies import make_copies
from repertory.errors import InputError, RunError
from repertory.evaluation.film import check_filmable, film
from repertory.rendering.video import writing
from repertory.system.watchdog import Heartbeat
from tests.builders import toy
from tests.painters import painter, watched


@pytest.fixture(autouse=True)
def _without_a_display(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")


def filming(config, max_steps=100, seen=None):
    """With a policy whose actions are all 0."""
    with closing(make_copies(EnvFactory(config), 0, 1)) as copies:
        spaces, field = copies.spaces, copies.spaces.action_field

    def act(observations, *_):
        if seen is not None:
            seen.append(observations["observation"].copy())
        return np.zeros((len(copies), *field.shape), field.dtype)

    return film(config, spaces, act, 0, max_steps, 0, Heartbeat())


def filmed(config, **options):
    """The frames, their rate, and how often the generator yielded."""
    job, turns = filming(config, **options), 0
    while True:
        try:
            next(job)
        except StopIteration as end:
            return *watched(io.BytesIO(end.value)), turns
        turns += 1


@pytest.mark.parametrize(
    ("name", "steps", "fps"),
    [
        ("Painter", 5, 25),
        ("Unasked", 5, 30),
        ("Grey", 5, 30),
        ("OldPainter", 3, 30),
        ("forwarding", 5, 25),
        ("forwarding_in_vain", 5, 30),
        ("two_painters", 5, 25),
    ],
)
def test_film_shows_the_reset_and_every_step(name, steps, fps):
    frames, rate, turns = filmed(EnvConfig(id=painter(name)))
    assert frames.shape[1:] == (22, 34, 3)
    assert frames.mean((1, 2, 3)) == pytest.approx(40 * np.arange(steps + 1), abs=3)
    assert (rate, turns) == (fps, steps)


@pytest.mark.parametrize(
    ("env_id", "size", "fps"), [("CartPole-v1", (400, 600), 50), ("ALE/Pong-v5", (336, 336), 15)]
)
def test_filmed_policy_sees_what_it_saw_in_training(env_id, size, fps):
    config, seen = EnvConfig(id=env_id), []
    frames, rate, _ = filmed(config, max_steps=4, seen=seen)
    assert (frames.shape, rate) == ((5, *size, 3), fps)
    with closing(make_copies(EnvFactory(config), 0, 1)) as copies:
        copies.reset([0])
        for observation in seen:
            np.testing.assert_array_equal(observation, copies.observations["observation"])
            copies.step(np.zeros(1, np.int64))
    if "Pong" in env_id:
        assert np.abs(frames[3, 2::4, 2::4, 0] - seen[3][0, -1].astype(float)).mean() < 3


def test_stacked_observations_can_be_filmed():
    stack = {"id": "FrameStackObservation", "kwargs": {"stack_size": 2}}
    assert len(filmed(EnvConfig(id=painter("Painter"), wrappers=[stack]))[0]) == 6


def test_abandoned_film_closes_its_copy(tmp_path):
    job = filming(EnvConfig(id=painter("Painter"), kwargs={"log": str(tmp_path / "log")}))
    next(job)
    job.close()
    assert (tmp_path / "log").read_text().splitlines()[-2:] == ["made rgb_array", "closed"]


def test_error_in_render_is_shown_as_the_users_own():
    with pytest.raises(RunError, match=r"(?s)Rendering .*painters.py.*out of ink") as caught:
        filmed(EnvConfig(id=painter("Smudged")))
    assert "camera.py" not in str(caught.value)


@pytest.mark.parametrize(
    ("env_id", "cause"),
    [
        (toy("Toy"), r"it has no render\(\)"),
        (toy("OldStyle"), r"it has no render\(\)"),
        (painter("Blank"), r"takes no render_mode argument, and its render\(\) gives None"),
        (painter("Wordy"), "gives a str, which is no picture"),
    ],
)
def test_environment_that_cannot_render_is_refused_with_the_cause(env_id, cause):
    with pytest.raises(InputError, match=cause):
        check_filmable(EnvConfig(id=env_id))


def test_check_closes_the_copy_that_passes(tmp_path):
    check_filmable(EnvConfig(id=painter("Painter"), kwargs={"log": str(tmp_path / "log")}))
    assert (tmp_path / "log").read_text() == "made rgb_array\nclosed\n"


@pytest.mark.skipif(
    sys.platform != "linux" or not importlib.util.find_spec("mujoco"),
    reason="needs MuJoCo on Linux",
)
@pytest.mark.slow
def test_mujoco_without_opengl_is_refused_before_it_aborts(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)
    code = (
        "from repertory.evaluation.film import EnvConfig, check_filmable;"
        "check_filmable(EnvConfig(id='InvertedPendulum-v5'))"
    )
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "InputError: InvertedPendulum-v5 cannot render: MuJoCo gets no OpenGL" in error


@pytest.mark.parametrize("kind", ["mp4", "webm", "gif"])
def test_every_kind_of_video_keeps_colours_and_order(tmp_path, kind):
    colours = [(200, 30, 30), (30, 200, 30), (30, 30, 200)]
    with writing(tmp_path / f"v.{kind}") as video:
        for colour, width in zip(colours, (33, 33, 50), strict=True):
            video.add(np.full((21, width, 3), colour, np.uint8), 10)
    frames, rate = watched(tmp_path / f"v.{kind}")
    np.testing.assert_allclose(frames.mean((1, 2)), colours, atol=6)
    assert rate == 10


def test_fast_gif_drops_frames_to_keep_its_pace(tmp_path):
    with writing(tmp_path / "v.gif") as video:
        for level in range(0, 240, 40):
            video.add(np.full((8, 8, 3), level, np.uint8), 100)
    assert watched(tmp_path / "v.gif")[0].mean((1, 2, 3)).tolist() == [0, 80, 160]
