"""Finds out beforehand whether MuJoCo can draw. Where it cannot, it may abort the process."""

import functools
import os
import subprocess
import sys
from typing import Any

from repertory.errors import InputError

_TRIAL = """
import mujoco
mujoco.Renderer(mujoco.MjModel.from_xml_string("<mujoco/>"), 8, 8).close()
"""
_TRIAL_SECONDS = 30


def require_opengl(env: Any, env_id: str) -> None:
    """Refuses an environment that holds a MuJoCo model, if MuJoCo cannot draw here."""
    inner = getattr(env, "unwrapped", env)
    parts = getattr(inner, "__dict__", {}).values()
    backend = os.environ.get("MUJOCO_GL")
    if any(type(part).__name__ == "MjModel" for part in parts) and not _can_draw(backend):
        tried = f"with MUJOCO_GL={backend}" if backend else "here"
        raise InputError(
            f"{env_id} cannot render: MuJoCo gets no OpenGL {tried}. Without a display, set "
            "MUJOCO_GL=egl if there is a GPU, or else install OSMesa (apt-get install libosmesa6) "
            "and set MUJOCO_GL=osmesa."
        )


@functools.cache
def _can_draw(backend: str | None) -> bool:
    """The trial reads `backend` from the environment; here it only keys the cache."""
    command = [sys.executable, "-P", "-c", _TRIAL]
    try:
        return not subprocess.run(command, capture_output=True, timeout=_TRIAL_SECONDS).returncode
    except subprocess.TimeoutExpired:
        return False
