"""Gets a frame from a copy after each reset and step, however its environment draws."""

import inspect
import os
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from repertory.errors import InputError, RepertoryError
from repertory.experience.rows import Array
from repertory.rendering.opengl import require_opengl
from repertory.rendering.screen import is_headless
from repertory.system.user_code import users_code

_DEFAULT_FPS = 30.0
_ATARI_FPS = 60
_ATARI_ZOOM = 4


class Camera:
    """Collects frames. An `EnvFactory` asks it for a render mode, and attaches it to each copy."""

    def __init__(self, env_id: str, own_window: bool = False) -> None:
        """With `own_window`, an environment that can open a window does, and gives no frames."""
        if is_headless():  # Or SDL prints errors as it looks for a display.
            os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        self.fps = _DEFAULT_FPS
        self.mode: str | None = None
        """The `render_mode` that the copy is made with. None if it takes no such argument."""
        self._env_id = env_id
        self._own_window = own_window
        self._may_give_none = False
        self._frames: list[Array] = []
        self._error: RepertoryError | None = None

    def choose_mode(self, declared: Collection[str], configured: object) -> str:
        # A config that asks for frames may make its observations from them.
        can_open = configured != "rgb_array" and ("human" in declared or not declared)
        self.mode = "human" if self._own_window and can_open else "rgb_array"
        return self.mode

    def attach(self, env: Any, bare: Any, kwargs: dict[str, Any]) -> None:
        """Films each reset and step of `env`. `bare` is the unwrapped copy, made from `kwargs`."""
        require_opengl(bare, self._env_id)
        metadata = {**(getattr(bare, "metadata", None) or {}), **env.metadata}
        declared = metadata.get("render_modes") or ()
        if self.mode == "human" and "human" in declared:
            return
        # One that declares no modes may draw in a window of its own, or ignore the mode.
        self._may_give_none = self.mode == "human" and not declared
        fps = metadata.get("render_fps") or metadata.get("video.frames_per_second")
        render = _render_first if isinstance(env, VectorEnv) else _render
        if type(bare).__module__ == "ale_py.vector_env":
            # It cannot render, and ALE's single form would give the policy other observations.
            render, fps = _newest_frame, _ATARI_FPS / kwargs.get("frameskip", 4)
        if isinstance(fps, int | float | np.number) and 0.01 <= fps <= 1000:
            self.fps = float(fps)

        def filmed(method: Callable[..., Any]) -> Callable[..., Any]:
            def call(*arguments: Any, **keywords: Any) -> Any:
                result = method(*arguments, **keywords)
                self._take(partial(render, env, bare, result[0]))
                return result

            return call

        # One more wrapper would hide the outermost one, which says what the observations are.
        env.reset, env.step = filmed(env.reset), filmed(env.step)

    def drain(self) -> list[Array]:
        """Returns the frames since the last call, each [height, width, 3] of uint8."""
        if self._error:
            raise self._error
        frames, self._frames = self._frames, []
        return frames

    def _take(self, render: Callable[[], Any]) -> None:
        # An error waits for `drain`. Raised here, it would pass for a fault, and be tried again.
        try:
            with users_code(f"Rendering {self._env_id}"):
                try:
                    rendered = render()
                except NotImplementedError:
                    raise self._refusal("it has no render()") from None
                if rendered is not None or not self._may_give_none:
                    self._frames.append(self._as_rgb(rendered))
        except RepertoryError as error:
            self._error = self._error or error

    def _as_rgb(self, rendered: Any) -> Array:
        if rendered is None:
            if self.mode:
                raise self._refusal(f"its render() gives None with render_mode={self.mode!r}")
            raise self._refusal("it takes no render_mode argument, and its render() gives None")
        frame = np.atleast_3d(rendered)
        is_picture = np.ndim(rendered) in (2, 3) and frame.shape[2] in (1, 3, 4) and frame.size
        if not is_picture or frame.dtype.kind not in "biuf":
            is_array = isinstance(rendered, np.ndarray)
            found = f"shape {rendered.shape}" if is_array else f"a {type(rendered).__name__}"
            raise self._refusal(f"its render() gives {found}, which is no picture")
        if frame.dtype != np.uint8:
            scale = 255 if frame.dtype.kind in "bf" and not (frame > 1).any() else 1
            frame = np.nan_to_num(frame * float(scale)).clip(0, 255).round()
        # Always a copy, because the environment may draw the next frame into the same array.
        rgb = np.broadcast_to(frame[..., :3], (*frame.shape[:2], 3))
        return np.array(rgb, np.uint8, order="C")

    def _refusal(self, cause: str) -> InputError:
        cure = "Give it a render() that returns an RGB array of shape (height, width, 3)"
        return InputError(f"{self._env_id} cannot render: {cause}. {cure}.")


def _render(env: Any, bare: Any, observation: Any) -> Any:
    if not callable(getattr(bare, "render", None)):
        raise NotImplementedError
    if "mode" in inspect.signature(bare.render).parameters:  # The old Gym API.
        return bare.render(mode="rgb_array")
    return (env if isinstance(bare, gymnasium.Env) else bare).render()


def _render_first(env: Any, bare: Any, observation: Any) -> Any:
    frames = env.render()
    is_batch = isinstance(frames, list | tuple) or np.ndim(frames) == 4
    return frames[0] if is_batch else frames


def _newest_frame(env: Any, bare: Any, observation: Any) -> Any:
    return observation[0, -1].repeat(_ATARI_ZOOM, 0).repeat(_ATARI_ZOOM, 1)
