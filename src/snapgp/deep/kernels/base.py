"""What kernels with weights share."""

import hashlib
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from snapgp import backend
from snapgp.backend import Array
from snapgp.deep.loop import Weights
from snapgp.kernels import Kernel
from snapgp.kernels.base import check_count
from snapgp.parameters import Data, Parameter

_REMEMBERED = 4  # sets of rows
_BLOCK = 1024  # rows


@dataclass(repr=False)
class Learnt(Kernel):
    """A fit trains its `weights`, unless it comes with some, as a fitted `kernel_` does."""

    weights: Weights | None = field(
        default=None, kw_only=True, compare=False, metadata={"setting": True}
    )
    max_steps: int = field(default=1000, kw_only=True, metadata={"setting": True})

    learns = True
    overfits: ClassVar[bool] = True  # whether held-out rows must say when to stop training
    trained = False

    @abstractmethod
    def rates(self) -> dict[str, float]:
        """The learning rate of each weight that is trained."""

    def hold(self, weights: Weights) -> None:
        """They are NumPy arrays, but for the steps of training."""
        self.weights = weights

    def weights_like(self, X: Array) -> Weights:
        pairs = (self.weights or {}).items()
        return {n: w if torch.is_tensor(w) else backend.constant(w, X) for n, w in pairs}

    def show(self, values: bool) -> str:
        return Kernel.show(replace(self, weights=None), values)

    def _holding(self, weights: Weights, parameters: Sequence[Parameter], **changes: Any) -> Self:
        check_count("max_steps", self.max_steps)
        bound = self._bound(parameters, trained=self.weights is not None, **changes)
        bound.hold(weights)
        return bound


@dataclass(repr=False)
class Embedding(Learnt):
    """A kernel of features, which cost so much that those of the last few rows are remembered."""

    scaling: Any = field(default=None, init=False, compare=False)
    memory: dict[bytes, np.ndarray] = field(default_factory=dict, init=False, compare=False)

    @abstractmethod
    def embed(self, weights: Weights, raw: Tensor) -> Tensor:
        """From rows (N, D) in the user's units to features (N, F)."""

    def hold(self, weights: Weights) -> None:
        self.weights, self.memory = weights, {}

    def embedded(self, X: Array) -> Array:
        rows = X.reshape(-1, X.shape[-1])
        features = self._embedded(rows) if torch.is_tensor(X) else self._remembered(rows)
        return features.reshape(*X.shape[:-1], features.shape[-1])

    def both(self, A: Array, B: Array) -> tuple[Array, Array]:
        a = self.embedded(A)
        return a, a if B is A else self.embedded(B)

    def _embedded(self, X: Tensor) -> Tensor:
        offset, scale = (backend.constant(part, X) for part in self.scaling[:2])
        weights = self.weights_like(X)
        return torch.cat([self.embed(weights, offset + scale * rows) for rows in X.split(_BLOCK)])

    def _remembered(self, X: np.ndarray) -> np.ndarray:
        key = hashlib.sha256(X.tobytes()).digest()
        if (features := self.memory.pop(key, None)) is None:
            with torch.no_grad():
                features = self._embedded(torch.tensor(X.copy())).numpy()
        self.memory[key] = features
        for old in list(self.memory)[:-_REMEMBERED]:
            self.memory.pop(old, None)
        return features


def some_raw_rows(data: Data) -> np.ndarray:
    """In the user's units, and enough to choose first weights by."""
    rows = np.random.default_rng(0).permutation(len(data.X))[:_BLOCK]
    return data.scaling.x_offset + data.scaling.x_scale * data.X[rows]
