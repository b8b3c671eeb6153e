"""Moving arrays between NumPy and PyTorch's devices."""

import importlib.util

import numpy as np

from snapgp.backend.arrays import Array, is_numpy


def has_device(device: str) -> bool:
    """`device` is "torch", for PyTorch on the CPU, or one of PyTorch's names for a CUDA device."""
    if importlib.util.find_spec("torch") is None:
        return False
    import torch

    return device == "torch" or (torch.device(device).index or 0) < torch.cuda.device_count()


def to_device(x: Array, device: str) -> Array:
    import torch

    return torch.from_numpy(np.array(x, dtype=float)).to("cpu" if device == "torch" else device)


def to_numpy(x: Array) -> Array:
    return x if x is None or is_numpy(x) else x.detach().cpu().numpy()[()]
