"""Which solver a fit uses, and how many draws it can afford."""

from collections.abc import Sequence

from snapgp import solvers
from snapgp.gp import Setup
from snapgp.solvers import Dense, Solver
from snapgp.tables import Column, Sample

_THIN_FROM = 2000  # rows; beyond it draws barely differ, and each is a large matrix


def choose(
    solver: str | Solver, device: str, setup: Setup, sample: Sample, columns: Sequence[Column]
) -> Solver:
    """`setup` is complete but for its solver."""
    if isinstance(solver, Solver):
        return solver
    if solver == "auto":
        return Dense()
    if not isinstance(solver, str) or solver not in solvers.NAMED:
        raise ValueError(f"solver must be one of {['auto', *solvers.NAMED]}, not {solver!r}.")
    return solvers.NAMED[solver]()


def draws_for(n_draws: int, n_rows: int, solver: Solver) -> int:
    return min(int(n_draws), max(2, round(n_draws * (_THIN_FROM / n_rows) ** 2)))
