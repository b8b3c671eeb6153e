"""Which of the grid's three methods suits the rows and their noise."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np

from snapgp import backend
from snapgp.kernels import Kernel
from snapgp.kernels.base import check_count
from snapgp.means import Mean
from snapgp.solvers.base import Conditioned, Sites, Solver
from snapgp.solvers.expansion import Sums
from snapgp.solvers.grid import interpolation, kronecker
from snapgp.solvers.grid.axes import Points
from snapgp.solvers.grid.cells import CELLS_PER_ROW, Cells
from snapgp.solvers.grid.interpolation import Nodes, is_small
from snapgp.solvers.grid.products import Gridded
from snapgp.solvers.iterative import Iterative
from snapgp.solvers.preconditioner import Layout
from snapgp.solvers.structured import bound

# Products are cheap here, so more iterations beat more neighbours.
_ITERATIVE = Iterative(n_neighbours=128)
_SUBSET_FROM = 6000  # rows
_SUBSET_SHARE = 6
_LONG = 16  # distinct values of a column that a subset shortens


@dataclass(frozen=True)
class Grid(Solver):
    """Exact for rows on a grid. Others are interpolated from `n_nodes`, or else refused."""

    interpolate: bool = True
    n_nodes: int = 1600
    cells: Any = field(default=None, init=False, compare=False, repr=False)
    nodes: Any = field(default=None, init=False, compare=False, repr=False)
    memory: Any = field(default=None, init=False, compare=False, repr=False)
    # Once bound: whether the rows fill a grid and the kernel is one product over its axes.
    complete: bool = field(default=False, init=False, compare=False, repr=False)

    name = "grid"

    def __post_init__(self) -> None:
        check_count("n_nodes", self.n_nodes)

    def bind(self, kernel: Kernel, mean: Mean, X: np.ndarray) -> "Grid":
        if any(node.white for node in kernel.nodes()):
            raise ValueError("solver='grid' takes no White kernel; leave that part to the noise.")
        cells, small = Cells.of(kernel, X), is_small(X, self.n_nodes)
        if not (cells or small or self.interpolate):
            raise ValueError("The rows are not on a grid. Grid(interpolate=True) would take them.")
        complete = bool(
            cells
            and len(cells.axes) > 1
            and all(isinstance(axis, Points) for axis in cells.axes)
            and len(cells.terms(kernel, X.shape[1])) == 1
            and (np.bincount(cells.places, minlength=cells.size) == 1).all()
        )
        nodes = Nodes.of(kernel, X, self.n_nodes) if small or not cells else None
        return bound(self, cells=cells, nodes=nodes, memory=_Memory(X), complete=complete)

    def subset(self, X: np.ndarray) -> np.ndarray | None:
        """A corner of a complete grid, or random rows of another while they still form a grid."""
        if self.nodes or len(X) < _SUBSET_FROM:
            return None
        if not self.complete:
            rows = super().subset(X)
            return (
                rows if rows is not None and self.cells.size <= CELLS_PER_ROW * len(rows) else None
            )
        long = X[:, [not is_small(column[:, None], _LONG) for column in X.T]]
        if not long.size:
            return None
        limits = np.quantile(long, _SUBSET_SHARE ** (-1 / long.shape[1]), axis=0)
        rows = np.flatnonzero((long <= limits).all(axis=1))
        return rows if 2 * _LONG < len(rows) < len(X) // 2 else None

    def check_size(self, n_rows: int, kernel: Kernel, n_draws: int) -> None:
        if self.complete:
            needed = n_rows * (20 + 3 * kernel.size + 4 * n_draws)
        elif self.nodes:
            needed = len(self.nodes.rows) ** 2 * (12 + 3 * n_draws)
        else:
            return _ITERATIVE.check_size(n_rows, kernel, n_draws)
        return backend.check_memory(needed, "This grid", "Use fewer rows, nodes or draws.")

    def prepare(
        self, kernel: Kernel, mean: Mean, theta: np.ndarray, X: np.ndarray
    ) -> Callable[[Sites], Conditioned]:
        @cache
        def general() -> Callable[[Sites], Conditioned]:
            if self.nodes:
                return interpolation.prepare(self.nodes, self.memory.sums, kernel, mean, theta, X)
            prior = Gridded(kernel, mean, theta, X, _ITERATIVE.tile_rows, cells=self.cells)
            return lambda sites: _ITERATIVE.condition(prior, self.memory.layout, sites)

        def condition(sites: Sites) -> Conditioned:
            if self.complete and (noise := kronecker.split_noise(self.cells, sites)):
                return kronecker.condition(kernel, mean, theta, X, sites, self.cells, noise)
            return general()(sites)

        return condition


class _Memory:
    """What every θ shares on one set of rows."""

    def __init__(self, X: np.ndarray) -> None:
        self.X, self.sums = X, Sums()

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.X, _ITERATIVE.rank, _ITERATIVE.n_neighbours)
