"""A small game that is played from pixels. Try: repertory train catch-ppo"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray

Picture = NDArray[np.uint8]

CELLS = 12
PIXELS = 2
"""The length of a cell's side."""
BALL, PADDLE = (255, 200, 0), (0, 160, 255)


class Catch(gymnasium.Env[Picture, np.int64]):
    """Balls fall one after another, and each that lands on the paddle earns a reward of 1.

    The paddle can cross the screen while a ball falls, so the best return is the number of balls.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(self, balls: int = 10, render_mode: str | None = None) -> None:
        self.observation_space = Box(0, 255, (CELLS * PIXELS, CELLS * PIXELS, 3), np.uint8)
        self.action_space = Discrete(3, start=-1)  # Left, stay or right.
        self.render_mode = render_mode
        self._balls = balls

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Picture, dict[str, Any]]:
        super().reset(seed=seed)
        self._paddle, self._left = CELLS // 2, self._balls
        self._drop()
        return self._draw(PIXELS), {}

    def step(self, action: np.int64) -> tuple[Picture, float, bool, bool, dict[str, Any]]:
        self._paddle = min(max(self._paddle + int(action), 0), CELLS - 1)
        self._row += 1
        if self._row < CELLS - 1:
            return self._draw(PIXELS), 0.0, False, False, {}
        miss = abs(self._column - self._paddle)
        self._left -= 1
        self._drop()
        return self._draw(PIXELS), float(miss == 0), self._left == 0, False, {"miss": miss}

    def render(self) -> Any:
        return self._draw(pixels=20)

    def _drop(self) -> None:
        self._row, self._column = 0, int(self.np_random.integers(CELLS))

    def _draw(self, pixels: int) -> Picture:
        cells = np.zeros((CELLS, CELLS, 3), np.uint8)
        cells[self._row, self._column], cells[-1, self._paddle] = BALL, PADDLE
        return cells.repeat(pixels, axis=0).repeat(pixels, axis=1)
