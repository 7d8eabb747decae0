"""Films an episode, for the videos that a run makes while it trains."""

import io
from collections.abc import Generator
from contextlib import closing

from repertory.config.schema import EnvConfig
from repertory.envs.make.factory import EnvFactory
from repertory.envs.step.copies import Copies, make_copies, require_spaces
from repertory.errors import InputError, RunError
from repertory.evaluation.play import Player, play
from repertory.rendering.camera import Camera
from repertory.rendering.video import Video
from repertory.spaces.agent import Spaces
from repertory.system.watchdog import Heartbeat


def film(
    config: EnvConfig,
    spaces: Spaces,
    act: Player,
    seed: int,
    max_steps: int,
    copy_index: int,
    heartbeat: Heartbeat,
) -> Generator[object, None, bytes]:
    """Films one episode on a copy of its own, and returns an mp4. It yields as `play` does."""
    camera, file = Camera(config.id), io.BytesIO()
    copies = _rendering_copy(config, spaces, camera, copy_index, heartbeat)
    with closing(copies), closing(Video(file, "mp4")) as video:
        for stepped in play(copies, act, [seed], max_steps):
            for frame in camera.drain():
                video.add(frame, camera.fps)
            yield stepped
    return file.getvalue()


def check_filmable(config: EnvConfig) -> None:
    """Makes a copy, and raises InputError unless it gives a frame."""
    camera = Camera(config.id)
    try:
        with closing(_rendering_copy(config, None, camera, 0, Heartbeat())) as copies:
            copies.reset(range(len(copies)))
            camera.drain()
    except RunError as error:
        raise InputError(f"Videos cannot be made. {error}") from None


def _rendering_copy(
    config: EnvConfig, spaces: Spaces | None, camera: Camera, index: int, heartbeat: Heartbeat
) -> Copies:
    copies = make_copies(EnvFactory(config, camera), index, 1, heartbeat)
    require_spaces(copies, spaces or copies.spaces, config.id)
    return copies
