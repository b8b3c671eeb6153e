"""Ways to do the Gaussian algebra, behind one contract."""

from snapgp.solvers.base import Posterior, Probe, Sites, Solver
from snapgp.solvers.dense import Dense
from snapgp.solvers.stencil import Direct, Stencil

__all__ = ["Dense", "Direct", "Posterior", "Probe", "Sites", "Solver", "Stencil"]
