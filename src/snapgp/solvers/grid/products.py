"""Any other rows on a grid: the iterative solver, with products that use the grid's structure."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from snapgp.solvers.grid.cells import Cells, Tables, replaced
from snapgp.solvers.iterative import Tiled

_BATCH_CELLS = 2**19


@dataclass(frozen=True, eq=False, kw_only=True)
class Gridded(Tiled):
    cells: Cells

    def product(self, noise: np.ndarray, rows: np.ndarray) -> np.ndarray:
        basis = self.prior_mean.basis(self.X)
        own = rows * (noise + self.nugget * self._variances)
        return own + rows @ basis @ basis.T + self._multiply(self._tables, rows)

    def contractions(
        self, v: np.ndarray, left: np.ndarray, right: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        pushes, traces = np.zeros((len(v), len(self.theta))), np.zeros(len(self.theta))
        rows = np.vstack([v, right])
        for term, tables in zip(self._terms, self._tables, strict=True):
            for entry, position, slope in self.cells.slopes(term, self.theta):
                pushed = self._multiply([replaced(tables, position, slope)], rows)
                pushes[:, entry] += pushed[0]
                traces[entry] += np.vdot(left, pushed[1:])
        return pushes, traces

    @property
    def _terms(self) -> list:
        return self.cells.terms(self.kernel, self.X.shape[1])

    @cached_property
    def _tables(self) -> list[Tables]:
        return [self.cells.tables(term, self.theta) for term in self._terms]

    @cached_property
    def _variances(self) -> np.ndarray:
        return self.kernel.diagonal(self.theta, self.X)

    def _multiply(self, terms: list[Tables], rows: np.ndarray) -> np.ndarray:
        result, batch = np.zeros(rows.shape), -(-_BATCH_CELLS // self.cells.size)
        for start in range(0, len(rows), batch):
            vectors = self.cells.gather(rows[start : start + batch])
            for tables in terms:
                result[start : start + batch] += self.cells.multiply(tables, vectors)[
                    :, self.cells.places
                ]
        return result
