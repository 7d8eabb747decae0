"""Where a GPU differs from a CPU: it may lack kernels, works ahead of Python, and rounds more."""

import torch


def obstacle_on(gpu: torch.device) -> str | None:
    """Why it cannot compute. Torch also counts GPUs for which its build has no kernels."""
    try:
        torch.ones(1, device=gpu).add(1).item()
    except RuntimeError as error:
        return str(error).strip().partition("\n")[0].rstrip(".")
    return None


def wait_for(device: torch.device) -> None:
    """A GPU's work is only queued when the call that asks for it returns."""
    if device.type == "cuda":
        torch.cuda.current_stream(device).synchronize()


def keep_float32_exact() -> None:
    """By default, cuDNN rounds the factors of convolutions and recurrent layers to TF32."""
    torch.backends.cudnn.allow_tf32 = False
