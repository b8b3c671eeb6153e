"""Kernel interpolation: the function at a row is a cubic blend of its values at the nearest nodes.

The rows then enter through one sparse sum, however many they are. Rows that lie on the nodes are
exact. A prediction takes the nodes as inducing points, so it also holds beyond them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from snapgp import backend
from snapgp.kernels import Kernel
from snapgp.kernels.structure import columns_of, sum_of_products
from snapgp.means import Mean
from snapgp.solvers import lowrank
from snapgp.solvers.base import Conditioned, Sites
from snapgp.solvers.expansion import Expansion, Sums, condition
from snapgp.solvers.inducing.posterior import InducingPosterior
from snapgp.solvers.inducing.projection import VARIANTS, Features
from snapgp.solvers.single import SinglePosterior
from snapgp.solvers.structured import row_products

_FEW = 16  # a column with no more distinct values is not interpolated
_MAX_COLUMNS = 3
_LEAST_NODES = 8  # along a column
_NEGLIGIBLE = 1e-11  # of the largest variance
_CUBIC = np.linalg.inv(np.vander(np.arange(4.0)))  # from powers of a position to four weights


class Nodes(NamedTuple):
    """Each station, a distinct row of the exact columns, has an even grid in the others."""

    exact: list[int]
    stations: np.ndarray  # as sorted keys
    blended: list[int]
    lines: Sequence[np.ndarray]
    rows: np.ndarray

    @classmethod
    def of(cls, kernel: Kernel, X: np.ndarray, most: int) -> "Nodes":
        factors = [factor for term in sum_of_products(kernel, X.shape[1]) for factor in term]
        labels = [f for f in factors if any(node.reads != "number" for node in f.kernel.nodes())]
        labelled = columns_of([f for f in labels if f.span(X.shape[1]) is None])
        columns, blended = columns_of(factors), []
        if not is_small(X[:, columns], most):
            blended = [c for c in columns if c not in labelled and not is_small(X[:, [c]], _FEW)]
        if len(blended) > _MAX_COLUMNS:
            raise ValueError(
                f"The rows are not on a grid, and solver='grid' interpolates up to {_MAX_COLUMNS} "
                f"columns, not {len(blended)}. Use solver='inducing'."
            )
        exact = [column for column in columns if column not in blended]
        stations, first = np.unique(_keys(X[:, exact]), return_index=True)
        count = int((most / len(first)) ** (1 / max(1, len(blended))) + 1e-9)
        if count < (_LEAST_NODES if blended else 1):
            needed = len(first) * _LEAST_NODES ** len(blended)
            raise ValueError(f"These rows need Grid(n_nodes={needed}) or more, not {most}.")
        lines = [np.linspace(X[:, column].min(), X[:, column].max(), count) for column in blended]
        station, *places = np.indices((len(first), *map(len, lines))).reshape(1 + len(lines), -1)
        rows = X[first[station]]
        for column, line, place in zip(blended, lines, places, strict=True):
            rows[:, column] = line[place]
        return cls(exact, stations, blended, lines, rows)

    def functions(self, mean: Mean, X: np.ndarray) -> sparse.csr_array:
        """For training rows: the weights of the nodes, and then the mean's basis."""
        nodes = np.searchsorted(self.stations, _keys(X[:, self.exact]))[:, None]
        weights = np.ones(nodes.shape)
        for column, line in zip(self.blended, self.lines, strict=True):
            position = (X[:, column] - line[0]) / (line[1] - line[0])
            first = np.clip(position.astype(int) - 1, 0, len(line) - 4)
            weights = row_products([weights, np.vander(position - first, 4) @ _CUBIC])
            near = first[:, None, None] + np.arange(4)
            nodes = (len(line) * nodes[:, :, None] + near).reshape(weights.shape)
        basis = mean.basis(X)
        weights = np.c_[weights, basis]
        nodes = np.c_[nodes, np.tile(len(self.rows) + np.arange(basis.shape[1]), (len(X), 1))]
        entries = weights.ravel(), nodes.ravel(), weights.shape[1] * np.arange(len(X) + 1)
        return sparse.csr_array(entries, shape=(len(X), len(self.rows) + basis.shape[1]))


@dataclass(frozen=True, eq=False)
class InterpolatedPosterior(InducingPosterior):
    expansion: Expansion

    def fitted(self) -> tuple[np.ndarray, np.ndarray]:
        return self.expansion.marginals(self.weights, self.X)

    leave_one_out = SinglePosterior.leave_one_out  # type: ignore[assignment]


def prepare(
    nodes: Nodes, sums: Sums, kernel: Kernel, mean: Mean, theta: np.ndarray, X: np.ndarray
) -> Callable[[Sites], Conditioned]:
    gram, size = kernel.gram(theta, nodes.rows), len(nodes.rows)
    least = _NEGLIGIBLE * gram.matrix.diagonal().max()
    kept = backend.pivots(gram.matrix, least)  # a smooth kernel needs few
    factor = lowrank.inducing_factor(gram.matrix[np.ix_(kept, kept)], 0.0)
    features = Features(kernel, mean, theta, nodes.rows[kept], factor)
    root = block_diag(
        lowrank.project(factor, gram.matrix[kept]), np.eye(mean.basis(X[:1]).shape[1])
    )
    expansion = Expansion(None, partial(nodes.functions, mean), root)

    def derivatives(v: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pushes = np.pad(gram.derivatives(v[:size], None), ((0, len(v) - size), (0, 0)))
        return pushes, gram.derivatives(None, weight[:size, :size]).sum(axis=0)

    def on_sites(sites: Sites) -> Conditioned:
        weights, evidence, misfit, probe = condition(expansion, derivatives, sums, X, sites)
        fields = (kernel, mean, theta, X, sites, evidence, misfit, features, weights)
        return InterpolatedPosterior(*fields, VARIANTS["nystrom"], 0.0, expansion), probe

    return on_sites


def is_small(X: np.ndarray, most: int) -> bool:
    """Whether there are at most so many distinct rows. The first rows say no quickly."""
    return all(len(np.unique(_keys(rows))) <= most for rows in (X[: 4 * most], X))


def _keys(X: np.ndarray) -> np.ndarray:
    """Each row as one sortable value."""
    if X.shape[1] < 2:
        return X.sum(axis=1)
    return np.ascontiguousarray(X + 0.0).view(f"V{8 * X.shape[1]}")[:, 0]
