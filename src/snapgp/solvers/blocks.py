"""Splitting rows into blocks of neighbours."""

import numpy as np

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.kernels import Kernel

_N_SAMPLED = 64


def positions(X: Array) -> Array:
    """With columns of codes shrunk: only a block that mixes categories shows how alike they are."""
    codes = namespace(X).all(X.round() == X, axis=0)
    return X / (1 + 9999 * codes)


def partition(X: Array, size: int) -> list[Array]:
    """The numbers of the rows, in equal blocks of at most `size`: the leaves of a k-d tree."""
    xp = namespace(X)

    def split(rows: Array, n_blocks: int) -> list[Array]:
        if n_blocks == 1:
            return [rows]
        part, n_left = X[rows], n_blocks // 2
        rows = rows[xp.argsort(part[:, int(xp.var(part, axis=0).argmax())], stable=True)]
        cut = len(rows) * n_left // n_blocks
        return split(rows[:cut], n_left) + split(rows[cut:], n_blocks - n_left)

    # Shuffled, so that ties do not fall in the order of the table.
    rows = np.random.default_rng(0).permutation(len(X))
    return split(backend.constant(rows, X), -(-len(X) // size))


def spread_over(blocks: list[Array], count: int) -> Array:
    """At most `count` rows, taken evenly from the blocks."""
    rows = namespace(blocks[0]).concat(blocks)
    return rows[np.linspace(0, len(rows), min(count, len(rows)), endpoint=False).astype(int)]


def column_rates(kernel: Kernel, theta: np.ndarray, X: np.ndarray) -> np.ndarray:
    """How fast the function changes along each column: any kernel's inverse length-scales.

    Each of a few rows moves to the next value among them, so it stays a row that the kernel reads.
    """
    sample, rates = X[:: -(-len(X) // _N_SAMPLED)], []
    for column in range(X.shape[1]):
        ranked = sample[np.argsort(sample[:, column], kind="stable")]
        moved, size = ranked.copy(), len(ranked)
        moved[:-1, column] = ranked[1:, column]
        both = np.r_[ranked, moved]
        matrix = kernel.matrix(theta, both, both.copy())
        change = abs(matrix.trace() - 2.0 * matrix.trace(size))
        steps = np.sum((moved - ranked) ** 2)
        rates.append(np.sqrt(change / steps) if steps else 0.0)
    return np.array(rates) + 1e-6 * (max(rates) or 1.0)
