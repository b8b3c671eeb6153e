"""The cells of a grid, on which each term of the kernel is a Kronecker product over the axes."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from snapgp.kernels import Kernel
from snapgp.kernels.structure import Factor, columns_of, entries_of, sum_of_products
from snapgp.solvers.grid.axes import Lattice, Points, find_axis

_STEP = 1e-6  # of central differences: small, since a long axis spans many periods
CELLS_PER_ROW = 10  # a sparser grid wastes more than it saves

Tables = Sequence[np.ndarray]  # one term's matrix on each axis


class Cells(NamedTuple):
    axes: Sequence[Points | Lattice]  # the longest first
    places: np.ndarray  # the cell of each row

    @classmethod
    def of(cls, kernel: Kernel, X: np.ndarray) -> "Cells | None":
        """None if the rows are not on a grid."""
        factors = [factor for term in sum_of_products(kernel, X.shape[1]) for factor in term]
        groups: list[list[Factor]] = []
        for factor in factors:  # those that share a column share an axis
            linked = [g for g in groups if set(columns_of(g)) & set(factor.columns)]
            groups = [g for g in groups if not any(g is other for other in linked)]
            groups.append([factor, *(other for group in linked for other in group)])
        found, n_cells = [], 1
        for group in groups:
            pair = find_axis(X, columns_of(group), all(f.kernel.stationary for f in group))
            if pair is None or (n_cells := n_cells * pair[0].size) > CELLS_PER_ROW * len(X):
                return None
            found.append(pair)
        axes, places = zip(*sorted(found, key=lambda pair: -pair[0].size), strict=True)
        return cls(axes, np.asarray(np.ravel_multi_index(places, [axis.size for axis in axes])))

    @property
    def shape(self) -> list[int]:
        return [axis.size for axis in self.axes]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def terms(self, kernel: Kernel, width: int) -> list[list[list[Factor]]]:
        """For each term, its factors on each axis."""
        return [
            [[factor for factor in term if factor.columns[0] in axis.columns] for axis in self.axes]
            for term in sum_of_products(kernel, width)
        ]

    def tables(self, term: list[list[Factor]], theta: np.ndarray) -> Tables:
        return [axis.table(factors, theta) for axis, factors in zip(self.axes, term, strict=True)]

    def slopes(
        self, term: list[list[Factor]], theta: np.ndarray
    ) -> Iterator[tuple[int, int, np.ndarray]]:
        """For each of the term's entries of θ: that entry, its axis, and the table's derivative."""
        for position, (axis, factors) in enumerate(zip(self.axes, term, strict=True)):
            for entry in entries_of(factors):
                h = _STEP * (np.arange(len(theta)) == entry)
                change = axis.table(factors, theta + h) - axis.table(factors, theta - h)
                yield entry, position, change / (2 * _STEP)

    def multiply(self, tables: Tables, vectors: np.ndarray) -> np.ndarray:
        """Rows (S, cells) times the Kronecker product of the tables."""
        for axis, table in zip(
            self.axes, tables, strict=True
        ):  # each turn brings the next in front
            moved = vectors.reshape(len(vectors), axis.size, -1).mT
            vectors = axis.apply(table, moved).reshape(len(vectors), -1)
        return vectors

    def gather(self, vectors: np.ndarray) -> np.ndarray:
        """From (S, rows) to their sums in each cell."""
        return np.array([np.bincount(self.places, vector, self.size) for vector in vectors])


def replaced(tables: Tables, position: int, table: np.ndarray) -> Tables:
    return [*tables[:position], table, *tables[position + 1 :]]
