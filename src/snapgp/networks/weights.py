"""Weight files: safetensors, with a manifest of how they were made in the metadata."""

import json
import os
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from snapgp import backend

SHIPPED = Path(__file__).parent / "shipped"


class Network(NamedTuple):
    weights: dict[str, np.ndarray]
    manifest: dict[str, Any]  # "preset", "command", "seed", "training_seconds", ...

    def save(self, path: str | os.PathLike[str]) -> None:
        metadata = {"manifest": json.dumps(self.manifest)}
        backend.write_atomically(path, safetensors.numpy.save(self.weights, metadata))


def load_network(path: str | os.PathLike[str]) -> Network:
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            manifest = json.loads((file.metadata() or {})["manifest"])
            return Network({name: file.get_tensor(name) for name in file.offset_keys()}, manifest)
    except (safetensors.SafetensorError, KeyError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is damaged, or was not written by `snapgp train`.") from error


@cache
def shipped(preset: str) -> Network:
    return load_network(SHIPPED / f"{preset}.safetensors")
