"""Kernels whose only hyperparameter is a variance."""

from abc import abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.kernels.base import Gram, Kernel, Value, check_count, contract, setting
from snapgp.parameters import Data


class Similarity(Kernel):
    @abstractmethod
    def similarity(self, A: Array, B: Array) -> Array:
        """One between a row and itself."""

    def matrix(self, theta: Array, A: Array, B: Array) -> Array:
        return self.unpack(theta)[0] * self.similarity(A, B)

    def diagonal(self, theta: Array, A: Array) -> Array:
        return self.unpack(theta)[0][..., 0] + 0.0 * A[..., 0]

    def gram(self, theta: Array, X: Array) -> Gram:
        gram = super().gram(theta, X)
        return gram._replace(derivatives=lambda v, weight: 2.0 * contract(gram.matrix, v, weight))


@dataclass(repr=False)
class Constant(Similarity):
    """One level that all rows share."""

    signal_variance: Value = None

    reads = "any"
    stationary = True

    def similarity(self, A: Array, B: Array) -> Array:
        return 1.0 + 0.0 * A[..., :, :1] + 0.0 * B[..., None, :, 0]

    def span(self, width: int) -> np.ndarray:
        return np.zeros((1, width))


@dataclass(repr=False)
class White(Similarity):
    """Independent variation in every row, which counts as part of the function."""

    signal_variance: Value = None

    reads = "any"
    white = True

    def similarity(self, A: Array, B: Array) -> Array:
        zeros = 0.0 * A[..., :, :1] + 0.0 * B[..., None, :, 0]
        return backend.add_diagonal(zeros, 1.0) if B is A else zeros


@dataclass(repr=False)
class Tanimoto(Similarity):
    """x·x′ / (x·x + x′·x′ - x·x′) on the unscaled columns, for fingerprints and counts."""

    signal_variance: Value = None
    units: Any = field(default=None, init=False, compare=False)

    def bind(self, data: Data) -> Self:
        bound = super().bind(data)
        bound.units = np.stack([data.scaling.x_offset, data.scaling.x_scale])
        return bound

    def similarity(self, A: Array, B: Array) -> Array:
        xp = namespace(A)
        offset, scale = backend.constant(self.units, A)
        a, b = offset + scale * A, offset + scale * B
        shared, tiny = a @ b.mT, 1e-20 * self.units[1].max() ** 2  # so that empty rows are alike
        return (shared + tiny) / (
            xp.vecdot(a, a)[..., None] + xp.vecdot(b, b)[..., None, :] - shared + tiny
        )


@dataclass(repr=False)
class KMer(Similarity):
    """The cosine between two texts' counts of substrings of length `k`, on one text column."""

    k: int = setting(3)
    signal_variance: Value = None
    counts: Any = field(default=None, init=False, compare=False)

    reads = "category"

    def bind(self, data: Data) -> Self:
        from scipy import sparse

        k = check_count("k", self.k)
        if len(data.columns) != 1:
            raise ValueError("KMer reads one text column. Choose it with .on(...).")
        bound = super().bind(data)
        vocabulary: dict[str, int] = {}
        entries = []
        for row, text in enumerate(data.columns[0].levels):
            counts = Counter(text[i : i + k] for i in range(max(1, len(text) - k + 1)))
            norm = np.linalg.norm(list(counts.values()))
            for piece, count in counts.items():
                entries.append((count / norm, row, vocabulary.setdefault(piece, len(vocabulary))))
        values, *positions = zip(*entries, strict=True)
        bound.counts = sparse.csr_array((values, positions))
        return bound

    def similarity(self, A: Array, B: Array) -> Array:
        a, b = (self.counts[np.rint(rows[:, 0].tolist()).astype(int)] for rows in (A, B))
        return backend.constant((a @ b.T).toarray(), A)
