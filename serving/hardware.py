"""Holds a deployment to the hardware that it was given."""

import os

from clicklift.errors import ClickliftError

GPU_VARIABLE = "CLICKLIFT_REQUIRE_GPU"


def require_gpu_if_asked() -> None:
    """Called at start-up, so that a pod that would fall back to its CPU never becomes ready."""
    if os.environ.get(GPU_VARIABLE, "").lower() in ("", "0", "false"):
        return
    import torch

    if not torch.cuda.is_available():
        remedy = (
            "Check the node's driver and the pod's request" if torch.version.cuda else "Use the CUDA image"
        )
        raise ClickliftError(f"{GPU_VARIABLE} is set, and torch {torch.__version__} finds no GPU. {remedy}.")
    torch.ones(1, device="cuda").add(1).item()  # a card that this build has no kernels for fails only here
