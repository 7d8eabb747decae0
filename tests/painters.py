"""Toy environments that draw, each in a way of its own. Step t is a frame of grey level 40 t."""

from pathlib import Path

import av
import gymnasium as gym
import numpy as np
from gymnasium.vector import SyncVectorEnv

from tests.toys import OldStyle, Toy


def painter(name):
    return f"{Path(__file__)}:{name}"


def watched(file):
    """A video's frames and rate."""
    with av.open(file) as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
        return np.array(frames), video.streams.video[0].guessed_rate


class Unasked(Toy):
    """Takes no render_mode, and draws into the same array each time."""

    def __init__(self, length=5):
        super().__init__(length)
        self.canvas = np.zeros((21, 33, 3), np.uint8)

    def render(self):
        self.canvas[:] = 40 * self.t
        return self.canvas


class Painter(Unasked):
    metadata = {"render_modes": ("human", "rgb_array"), "render_fps": 25}  # noqa: RUF012

    def __init__(self, length=5, render_mode=None, log=None):
        super().__init__(length)
        self.render_mode, self.log = render_mode, log
        self._note(f"made {render_mode}")

    def render(self):
        return super().render() if self.render_mode == "rgb_array" else None

    def close(self):
        self._note("closed")

    def _note(self, text):
        print(text)
        if self.log:
            with Path(self.log).open("a") as file:
                file.write(f"{text}\n")


class Grey(Unasked):
    def render(self):
        return super().render()[..., 0] / 255


class OldPainter(OldStyle):
    def render(self, mode="human"):
        return np.full((21, 33, 3), 40 * self.t, np.uint8) if mode == "rgb_array" else None


def forwarding(**kwargs):
    return Painter(**kwargs)


def forwarding_in_vain(**kwargs):
    return Unasked(**kwargs)


def ignoring(**_):
    return Unasked()


def two_painters(render_mode=None):
    return SyncVectorEnv([lambda n=n: Painter(n, render_mode) for n in (5, 2)])


class Blank(Toy):
    def render(self):
        return None


class Wordy(Toy):
    def render(self):
        return "o--o"


class Smudged(Unasked):
    def render(self):
        if self.t == 2:
            raise ValueError("out of ink")
        return super().render()


class Echo(Unasked):
    """Pays its action, for one step."""

    action_space = gym.spaces.Box(-100, 100, (1,))

    def __init__(self):
        super().__init__(1)

    def pay(self, action):
        return float(action[0])
