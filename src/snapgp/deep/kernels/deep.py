"""A kernel on the features that a neural network makes of each row."""

import copy
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from snapgp import backend
from snapgp.backend import Array
from snapgp.deep.inputs import units_of
from snapgp.deep.kernels.base import Embedding, some_raw_rows
from snapgp.deep.loop import Weights, array, tensors
from snapgp.kernels import Kernel, Matern52
from snapgp.kernels.base import Cross, Features, Gram, setting
from snapgp.parameters import Data, Scaling
from snapgp.storage.codec import register_deep
from snapgp.tables import Column

_WIDTHS = (32, 32, 2)  # of the default network
_QUIET = 3.0  # its random features start this much narrower than a column
_calling = threading.Lock()  # a functional call swaps the module's tensors while it lasts


@register_deep
@dataclass(repr=False)
class DeepKernel(Embedding):
    """`kernel` on the outputs of `module`, any `torch.nn.Module`; by default a small network.

    With `keep_inputs` the kernel also sees the columns themselves, so rows that are far apart
    cannot be made alike. With `standardize=False` the module gets the rows in the user's units.
    """

    module: Any = field(default=None, metadata={"setting": True})
    kernel: Kernel = field(default_factory=Matern52, metadata={"setting": True})
    keep_inputs: bool = setting(True)
    standardize: bool = setting(True)
    learning_rate: float = setting(0.01)
    private: Any = field(default=None, init=False, compare=False)  # a copy of the module

    def bind(self, data: Data) -> Self:
        if not isinstance(self.module, torch.nn.Module | None):
            raise TypeError(f"module must be a torch.nn.Module or None, not {self.module!r}.")
        if not 0 <= self.learning_rate < np.inf:
            raise ValueError(f"learning_rate must be from 0 up, not {self.learning_rate!r}.")
        bound = super().bind(data)
        bound.private = None if self.module is None else copy.deepcopy(self.module).eval()
        bound.scaling = data.scaling
        try:
            bound.hold(self.weights or bound._first_weights(some_raw_rows(data)))
            seen = bound._seen(data)
        except RuntimeError as error:
            width = len(data.columns)
            raise ValueError(
                f"The module cannot read rows of {width} column(s): {error}"
            ) from error
        kernel = self.kernel.bind(seen)
        return self._holding(
            bound.weights or {},
            kernel.parameters,
            kernel=kernel,
            private=bound.private,
            scaling=data.scaling,
            even=kernel.even,
        )

    def rates(self) -> dict[str, float]:
        names = [name for name in self.weights or {} if name.startswith("module.")]
        if self.private is not None:
            names = [f"module.{n}" for n, p in self.private.named_parameters() if p.requires_grad]
        return dict.fromkeys(names, self.learning_rate)

    def embed(self, weights: Weights, raw: Tensor) -> Tensor:
        H = (raw - weights["input.offset"]) / weights["input.scale"]
        own = {n.removeprefix("module."): w for n, w in weights.items() if n.startswith("module.")}
        if self.private is None:
            for level in range(len(own) // 2):
                H = (H.tanh() if level else H) @ own[f"{level}.weight"] + own[f"{level}.bias"]
        else:
            with _calling:
                H = torch.func.functional_call(self.private, own, H).reshape(len(raw), -1)
        return (H - weights["output.offset"]) / weights["output.scale"]

    def embedded(self, X: Array) -> Array:
        features = super().embedded(X)
        return backend.join([features, X]) if self.keep_inputs else features

    def matrix(self, theta: Array, A: Array, B: Array) -> Array:
        return self.kernel.matrix(theta, *self.both(A, B))

    def diagonal(self, theta: Array, A: Array) -> Array:
        return self.kernel.diagonal(theta, self.embedded(A))

    def gram(self, theta: Array, X: Array) -> Gram:
        gram = self.kernel.gram(theta, self.embedded(X))
        return gram._replace(along=lambda *parts: Kernel.gram(self, theta, X).along(*parts))

    def cross(self, theta: Array, A: Array, B: Array) -> Cross:
        return self.kernel.cross(theta, *self.both(A, B))

    def features(self, theta: Array, anchors: Array, n: int, rng: np.random.Generator) -> Features:
        inner = self.kernel.features(theta, self.embedded(anchors), n, rng)
        return lambda X: inner(self.embedded(X))

    def nodes(self) -> Iterator[Kernel]:
        yield self
        yield from self.kernel.nodes()

    def with_values(self, values: Mapping[str, Array]) -> Kernel:
        return replace(self, kernel=self.kernel.with_values(values))

    def _first_weights(self, raw: np.ndarray) -> Weights:
        """The module's own, and scales that give the features a range of one."""
        weights = {"output.offset": np.zeros(1), "output.scale": np.ones(1)}
        weights |= {"input.offset": np.zeros(1), "input.scale": np.ones(1)}
        if self.standardize:
            weights["input.offset"], weights["input.scale"] = units_of(raw)
        if self.private is None:
            rng = np.random.default_rng(0)
            for level, shape in enumerate(pairwise((raw.shape[1], *_WIDTHS))):
                weights[f"module.{level}.weight"] = rng.normal(0, shape[0] ** -0.5, shape)
                weights[f"module.{level}.bias"] = rng.normal(0, 0.5, shape[1])
        else:
            for name, own in chain(self.private.named_parameters(), self.private.named_buffers()):
                weights[f"module.{name}"] = array(own.double() if own.is_floating_point() else own)
        features = array(self.embed(tensors(weights, "cpu"), torch.tensor(raw)))
        if not np.isfinite(features).all():
            raise ValueError("The module gives values that are not finite on the training rows.")
        scaling = Scaling.learn(features, np.zeros(1), ())
        scale = scaling.x_scale * (_QUIET if self.private is None and self.keep_inputs else 1.0)
        return weights | {"output.offset": scaling.x_offset, "output.scale": scale}

    def _seen(self, data: Data) -> Data:
        """The table that the inner kernel sees: the features, and then any columns."""
        X = self.embedded(data.X)
        kept = data.select(list(range(len(data.columns) if self.keep_inputs else 0)))
        columns = [Column(f"feature {i}") for i in range(X.shape[1] - len(kept.columns))]
        pairs = zip(Scaling.identity(len(columns))[:3], kept.scaling[:3], strict=True)
        offset, scale, constant = map(np.concatenate, pairs)
        scaling = data.scaling._replace(x_offset=offset, x_scale=scale, constant=constant)
        return Data(X, data.y, scaling, [*columns, *kept.columns])
