"""A window for the frames of an environment that opens none of its own."""

import os
import sys
import time
from typing import Any

from repertory.errors import InputError
from repertory.experience.rows import Array

_LEAST_SIZE = 400


def is_headless() -> bool:
    named = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return sys.platform == "linux" and not named


class Screen:
    """A pygame window that opens with the first frame. Making one checks for a display."""

    def __init__(self, title: str) -> None:
        is_chosen = bool(os.environ.get("SDL_VIDEODRIVER"))
        if is_headless() and not is_chosen:
            raise _no_display("there is none (DISPLAY is not set)")
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        import pygame  # Slow to load, and only --render needs it.

        self._pygame = pygame
        self._title = title
        self._screen: Any = None
        self._due = 0.0
        try:
            pygame.display.init()
        except pygame.error as error:
            raise _no_display(f"none could be opened ({error})") from None
        # If the display does not answer, SDL falls back on a driver that shows nothing.
        if not is_chosen and pygame.display.get_driver() in ("offscreen", "dummy", "evdev"):
            self.close()
            raise _no_display(f"{os.environ.get('DISPLAY', 'this one')} does not answer")

    def add(self, pixels: Array, fps: float) -> None:
        pygame, (height, width, _) = self._pygame, pixels.shape
        if self._screen is None or pygame.display.get_surface() is None:
            zoom = max(1, _LEAST_SIZE // max(width, height))
            self._screen = pygame.display.set_mode((zoom * width, zoom * height))
            pygame.display.set_caption(self._title)
        image = pygame.image.frombuffer(pixels.tobytes(), (width, height), "RGB")
        self._screen.blit(pygame.transform.scale(image, self._screen.get_size()), (0, 0))
        time.sleep(max(self._due - time.monotonic(), 0))
        self._due = time.monotonic() + 1 / fps
        pygame.display.flip()

    @property
    def is_dismissed(self) -> bool:
        """Whether its close button was pressed, or that of an environment's own pygame window."""
        pygame = self._pygame
        return pygame.display.get_init() and bool(pygame.event.peek(pygame.QUIT))

    def close(self) -> None:
        self._pygame.display.quit()


def _no_display(cause: str) -> InputError:
    return InputError(f"--render needs a display, and {cause}. Use --video FILE instead.")
