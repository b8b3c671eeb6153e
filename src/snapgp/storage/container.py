"""A safetensors file of arrays, with a JSON description and a checksum in its metadata."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy

from snapgp import __version__, backend
from snapgp.storage import codec

FORMAT_VERSION = 2
_READERS = {"model": "snapgp.load", "optimiser": "snapgp.Optimizer.load"}

T = TypeVar("T")


def write(path: str | os.PathLike[str], kind: str, content: Mapping[str, Any]) -> None:
    arrays: dict[str, np.ndarray] = {}
    text = json.dumps(codec.encode(content, arrays))
    metadata = {
        "kind": kind,
        "format_version": str(FORMAT_VERSION),
        "written_by": __version__,
        "content": text,
        "sha256": _checksum(text, arrays),
    }
    backend.write_atomically(path, safetensors.numpy.save(arrays, metadata))


def read(
    path: str | os.PathLike[str], kind: str, restore: Callable[..., T], custom: Sequence[Any]
) -> T:
    """`restore(**content)`. `custom` lists the classes and functions that the codec lacks."""
    damaged = ValueError(f"{path} is damaged, or is not a snapgp {kind} file.")
    os.close(os.open(path, os.O_RDONLY))  # for the usual error if it is absent or unreadable
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
        version = int(metadata["format_version"])
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise damaged from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, newer than the version {FORMAT_VERSION} that "
            f"snapgp {__version__} reads. Upgrade snapgp."
        )
    found = metadata.get("kind")
    if found not in _READERS or metadata.get("sha256") != _checksum(
        metadata.get("content", ""), arrays
    ):
        raise damaged
    if found != kind:
        raise ValueError(f"{path} holds a saved {found}; open it with {_READERS[found]}.")
    try:
        with np.errstate(all="ignore"):  # senseless numbers fail a factorisation instead
            return restore(**codec.decode(json.loads(metadata["content"]), arrays, custom))
    except (codec.MissingClassError, MemoryError, ImportError):
        raise
    except Exception as error:
        raise damaged from error


def _checksum(text: str, arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        digest.update(f"{name} {arrays[name].dtype} {arrays[name].shape}".encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
