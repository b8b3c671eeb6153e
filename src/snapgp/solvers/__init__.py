"""Ways to do the Gaussian algebra, behind one contract."""

from snapgp.solvers.base import Posterior, Probe, Sites, Solver
from snapgp.solvers.dense import Dense

__all__ = ["Dense", "Posterior", "Probe", "Sites", "Solver"]
