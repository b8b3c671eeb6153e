"""Moving arrays between NumPy and PyTorch's devices."""

import re

import numpy as np

from snapgp.backend.arrays import Array, is_numpy
from snapgp.backend.system import require


def torch_device(device: str) -> str:
    """PyTorch's name for `device`, if this machine has it. "torch" is PyTorch on the CPU."""
    if not (isinstance(device, str) and re.fullmatch(r"cpu|torch|cuda(:\d+)?", device)):
        raise ValueError(f"device must be 'cpu', 'cuda', 'cuda:N' or 'torch', not {device!r}.")
    torch = require("torch", "torch")
    if not device.startswith("cuda"):
        return "cpu"
    if int(device.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise ValueError(f"device={device!r} was asked for, but PyTorch finds no such CUDA device.")
    return device


def to_device(x: Array, device: str) -> Array:
    import torch

    return torch.from_numpy(np.array(x, dtype=float)).to(device)


def to_numpy(x: Array) -> Array:
    return x if x is None or is_numpy(x) else x.detach().cpu().numpy()[()]
