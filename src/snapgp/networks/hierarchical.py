"""The hierarchical attention network of AHGP and AVIGP, which reads a data set in one pass.

A local transformer relates the (x, y) pairs of each column, their mean stands for the column, and a
global transformer relates the columns. One head reads each column and another reads their mean.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from snapgp import backend
from snapgp.backend import Array, constant, namespace
from snapgp.networks.attention import Shapes, Weights, block_shapes, transform

MAX_ROWS = 256  # that attend to each other; also the most that training shows the network
_CHUNK_SCORES = 2**20  # attention scores of one head that are held at once
_MASKED = -1e9

Dropout = Callable[[Array], Array]


class Batch(NamedTuple):
    """Data sets in NumPy arrays, padded to one size. Masks are true where the entries are real."""

    X: np.ndarray  # (tasks, N, D)
    y: np.ndarray  # (tasks, N)
    rows: np.ndarray  # (tasks, N)
    columns: np.ndarray  # (tasks, D)

    @classmethod
    def full(cls, X: np.ndarray, y: np.ndarray) -> "Batch":
        return cls(X, y, np.ones(y.shape, dtype=bool), np.ones(X[:, 0].shape, dtype=bool))


class Outputs(NamedTuple):
    """The network reads scaled pairs, so its outputs are relative to these scales."""

    per_column: Array  # (tasks, D, outputs)
    pooled: Array  # (tasks, outputs)
    log_x_scale: Array  # (tasks, D)
    log_y_scale: Array  # (tasks,)


def hierarchical_shapes(width: int, n_blocks: int, per_column: int, pooled: int) -> Shapes:
    shapes: Shapes = {"lift": (3, width), "sizes": (5, width)}
    shapes |= block_shapes("local", width, n_blocks) | block_shapes("global", width, n_blocks)
    for head, n_outputs in (("column", per_column), ("pooled", pooled)):
        shapes |= {f"{head}.hidden": (width, 2 * width), f"{head}.hidden_bias": (2 * width,)}
        shapes |= {f"{head}.output": (2 * width, n_outputs), f"{head}.output_bias": (n_outputs,)}
    return shapes


def forward(weights: Weights, batch: Batch, dropout: Dropout = lambda x: x) -> Outputs:
    """Invariant to the order of the rows, and equivariant to that of the columns."""
    like = weights["lift"]
    rows, columns = batch.rows, batch.columns
    n_rows, n_columns = rows.sum(axis=1, keepdims=True), columns.sum(axis=1, keepdims=True)
    X = np.where(rows[:, None] & columns[..., None], batch.X.mT, 0.0)
    X = (X - (X.sum(axis=-1) / n_rows)[..., None]) * rows[:, None]
    y = np.where(rows, batch.y, 0.0)[:, None]
    x_scale, y_scale = (np.sqrt(np.vecdot(v, v) / n_rows) + 1e-30 for v in (X, y))

    # Only real columns go through the local transformer, which is nearly all of the cost.
    task, _ = np.nonzero(columns)
    x, y = (X / x_scale[..., None])[columns], (y / y_scale[..., None])[task, 0]
    summaries = _summarise(weights, x, y, rows[task], dropout)
    place = np.maximum(columns.cumsum().reshape(columns.shape) - 1, 0)

    # Scaling and averaging hide these. They are clipped to what training covers.
    log_x, log_y = np.log(x_scale), np.log(y_scale)
    sizes = np.broadcast_arrays(
        np.log(n_rows.clip(max=MAX_ROWS) / 30),
        np.log(n_columns / 6),
        log_x.clip(-2.4, -0.3) + 1.4,
        log_y.clip(-2.5, 0.5) + 0.5,
        1.0,
    )
    tokens = 4.0 * summaries[constant(place, like)]
    tokens = tokens + constant(np.stack(sizes, axis=-1), like) @ weights["sizes"]
    tokens = transform(weights, "global", tokens, _bias(columns, like), dropout)
    pooled = (constant(columns / n_columns, like)[:, None] @ tokens)[:, 0]
    heads = _head(weights, "column", tokens), _head(weights, "pooled", pooled)
    return Outputs(*heads, constant(log_x, like), constant(log_y[:, 0], like))


def _summarise(
    weights: Weights, x: np.ndarray, y: np.ndarray, real: np.ndarray, dropout: Dropout
) -> Array:
    """The mean of the local transformer's outputs, for each set of pairs (sets, N).

    A long set is sorted and dealt into groups like cards. Each group then spans the column, the
    order of the rows has no say in it, and the cost is linear in their number.
    """
    like = weights["lift"]
    counts = real.sum(axis=1)
    order = np.lexsort((y, x, ~real))
    pairs = np.take_along_axis(np.stack([x, y, np.ones_like(x)], axis=-1), order[..., None], 1)

    n_groups = -(-counts // MAX_ROWS)
    owner = np.repeat(np.arange(len(x)), n_groups)
    first = np.arange(len(owner)) - (n_groups.cumsum() - n_groups)[owner]
    length = math.ceil((counts / n_groups).max())
    members = first[:, None] + n_groups[owner, None] * np.arange(length)
    dealt = members < counts[owner, None]
    groups = pairs[owner[:, None], members * dealt]

    sums, size = [], _CHUNK_SCORES // length**2
    for start in range(0, len(groups), size):
        mask = dealt[start : start + size]
        tokens = constant(groups[start : start + size], like) @ like
        tokens = transform(weights, "local", tokens, _bias(mask, like), dropout)
        sums.append((constant(1.0 * mask, like)[:, None] @ tokens)[:, 0])
    shares = (owner == np.arange(len(x))[:, None]) / counts[:, None]
    return constant(shares, like) @ namespace(like).concat(sums, axis=0)


def _bias(real: np.ndarray, like: Array) -> Array | None:
    return None if real.all() else constant(np.where(real, 0.0, _MASKED)[:, None, None], like)


def _head(weights: Weights, name: str, x: Array) -> Array:
    hidden = backend.relu(x @ weights[f"{name}.hidden"] + weights[f"{name}.hidden_bias"])
    return hidden @ weights[f"{name}.output"] + weights[f"{name}.output_bias"]
