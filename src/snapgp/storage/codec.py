"""Nested values as JSON plus named arrays, and back.

Reading builds only classes from a fixed list, or those that the caller passes, so a file cannot
make it run code.
"""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from snapgp import backend, kernels, likelihoods, means, priors, solvers
from snapgp.gp import Setup
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.options import Options
from snapgp.parameters import Scaling, SoftLog, Warp
from snapgp.tables import Column, Sample, Schema

T = TypeVar("T")


class MissingClassError(ValueError):
    pass


def _classes(module: Any, base: type, prefix: str) -> dict[str, type]:
    members = (member for member in vars(module).values() if isinstance(member, type))
    return {prefix + member.__name__: member for member in members if issubclass(member, base)}


# These names, and the classes' field names, are part of the file format.
_RECORDS = (Column, Schema, Sample, Scaling, Warp, SoftLog, Setup, Options, Diagnostics)
_KNOWN: dict[str, type] = {
    **{record.__name__: record for record in _RECORDS},
    **_classes(kernels, kernels.Kernel, "kernels."),
    **_classes(solvers, solvers.Solver, ""),
    **_classes(likelihoods, object, "likelihoods."),
    **_classes(means, means.Mean, "means."),
    **_classes(priors, priors.Prior, "priors."),
}
_NAMES = {known: name for name, known in _KNOWN.items()}


def register_deep(known: type[T]) -> type[T]:
    """Adds a class of `snapgp.deep`, which is imported only to read a file that names one."""
    _NAMES[known] = f"deep.{known.__name__}"
    _KNOWN[_NAMES[known]] = known
    return known


def encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """JSON for `value`; its arrays are added to `arrays`."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # it only seeds later fits
    if dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
        names = getattr(value, "_fields", None) or [
            f.name for f in dataclasses.fields(value) if f.init
        ]
        fields = {name: encode(getattr(value, name), arrays) for name in names}
        return {
            "class": _NAMES.get(type(value), f"custom.{type(value).__name__}"),
            "fields": fields,
        }
    if hasattr(value, "__array__"):
        arrays[key := str(len(arrays))] = np.array(value, order="C")
        return {"array": key}
    if isinstance(value, Mapping) and not all(isinstance(key, str) for key in value):
        return {"pairs": [encode(list(pair), arrays) for pair in value.items()]}
    if isinstance(value, Mapping):
        return {"mapping": {key: encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, list):
        return [encode(item, arrays) for item in value]
    if isinstance(value, Sequence):
        return {"tuple": [encode(item, arrays) for item in value]}
    if callable(value):
        return {"function": f"custom.{_name(value)}"}
    raise TypeError(f"Cannot save {value!r}.")


def decode(node: Any, arrays: Mapping[str, np.ndarray], custom: Sequence[Any]) -> Any:
    def build(node: Any) -> Any:
        match node:
            case {"class": name, "fields": fields}:
                return find(name, True)(**{key: build(item) for key, item in fields.items()})
            case {"array": key}:
                return arrays[key]
            case {"mapping": items}:
                return {key: build(item) for key, item in items.items()}
            case {"pairs": pairs}:
                return dict(map(build, pairs))
            case {"tuple": items}:
                return tuple(map(build, items))
            case {"function": name}:
                return find(name, False)
            case list():
                return list(map(build, node))
        return node

    def find(name: str, is_class: bool) -> Any:
        if name.startswith("deep."):
            backend.require("snapgp.deep", "torch")
        if not name.startswith("custom."):
            return _KNOWN[name]
        name = name.removeprefix("custom.")
        for candidate in custom:
            if _name(candidate) == name and isinstance(candidate, type) == is_class:
                return candidate
        raise MissingClassError(
            f"This model uses your own {name}. "
            f"Pass it: snapgp.load(path, custom=[{'module' if ' ' in name else name}])."
        )

    return build(node)


def _name(function: Any) -> str:
    """A PyTorch module is known by its class and its tensors' shapes."""
    name = getattr(function, "__name__", type(function).__name__)
    if isinstance(function, type) or not hasattr(function, "state_dict"):
        return name
    shapes = {key: tuple(tensor.shape) for key, tensor in function.state_dict().items()}
    return f"{name} with the tensors {shapes}"
