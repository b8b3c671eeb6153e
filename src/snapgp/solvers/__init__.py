"""Ways to do the Gaussian algebra, behind one contract."""

from snapgp.solvers.base import Conditioned, Posterior, Probe, Sites, Solver
from snapgp.solvers.basis import Basis
from snapgp.solvers.dense import Dense
from snapgp.solvers.device import OnDevice
from snapgp.solvers.experts import Experts
from snapgp.solvers.grid import Grid
from snapgp.solvers.inducing import Inducing
from snapgp.solvers.iterative import Iterative
from snapgp.solvers.state_space import StateSpace
from snapgp.solvers.stencil import Direct, Stencil

NAMED: dict[str, type[Solver]] = {
    solver.name: solver for solver in (Dense, Inducing, StateSpace, Grid, Basis, Iterative, Experts)
}

__all__ = [
    "Basis",
    "Conditioned",
    "Dense",
    "Direct",
    "Experts",
    "Grid",
    "Inducing",
    "Iterative",
    "OnDevice",
    "Posterior",
    "Probe",
    "Sites",
    "Solver",
    "StateSpace",
    "Stencil",
]
