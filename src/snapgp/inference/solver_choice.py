"""Which solver a fit uses, and how many draws it can afford."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from snapgp import backend, solvers
from snapgp.gp import Setup
from snapgp.likelihoods import Gaussian
from snapgp.solvers import Dense, Grid, Inducing, Iterative, Solver, StateSpace
from snapgp.solvers.device import OnDevice
from snapgp.tables import Column, Sample

# In rows.
DENSE_UP_TO = 4000  # with Gaussian noise; a site rule factorises many times for each θ
THIN_FROM = 2000  # beyond it draws barely differ, and each is a large matrix
ALWAYS_DENSE_UP_TO = 2000  # such a fit is over before a compiler has loaded
_MINIBATCHES_FROM, _BATCH_SIZE = 20_000, 2048

_ROWS_PER_STATE = 15  # with fewer, a Kalman filter is slower than a factorisation
_FEW_STATES = 150
_FILTER_WORK = 3e9  # rows x states²: a few seconds


def choose(
    solver: str | Solver, device: str, setup: Setup, sample: Sample, columns: Sequence[Column]
) -> Solver:
    """`setup` is complete but for its solver."""
    derivatives = bool(setup.monotonic) or sample.gradients is not None
    if isinstance(solver, Solver):
        chosen = solver
    elif solver == "auto":
        chosen = Dense() if derivatives else _automatic(setup, sample, columns, device == "cpu")
    elif isinstance(solver, str) and solver in solvers.NAMED:
        chosen = solvers.NAMED[solver]()
    else:
        raise ValueError(f"solver must be one of {['auto', *solvers.NAMED]}, not {solver!r}.")
    if derivatives and not (isinstance(chosen, Dense) and device == "cpu"):
        raise ValueError(
            "Gradients and monotonic= observe derivatives, which need solver='dense' on "
            f"device='cpu', not solver={chosen.name!r} on device={device!r}."
        )
    if device == "cpu":
        return chosen
    on_device = OnDevice(chosen, backend.torch_device(device))
    if not isinstance(chosen, Dense | Inducing | Iterative):
        raise ValueError(
            f"solver={chosen.name!r} runs only on device='cpu'. "
            "The dense, inducing and iterative solvers run on other devices."
        )
    return on_device


def draws_for(n_draws: int, n_rows: int) -> int:
    return min(int(n_draws), max(2, round(n_draws * (THIN_FROM / n_rows) ** 2)))


def _automatic(setup: Setup, sample: Sample, columns: Sequence[Column], on_cpu: bool) -> Solver:
    """The cheapest exact solver if one is affordable. A fit may trade `Inducing` for `Experts`."""
    n_rows, gaussian = len(sample.y), isinstance(setup.likelihood, Gaussian)
    if n_rows <= ALWAYS_DENSE_UP_TO:
        return Dense()
    dense = gaussian and n_rows <= DENSE_UP_TO

    def bound(solver: Solver) -> Any:
        return setup._replace(solver=solver).model(sample, columns).solver

    if on_cpu and not any(node.learns for node in setup.kernel.nodes()):
        with suppress(ValueError, ImportError):
            series = bound(StateSpace())
            size = series.n_states
            quick = size <= _FEW_STATES or n_rows * size**2 <= _FILTER_WORK
            if quick and n_rows > _ROWS_PER_STATE * size and (series.exact or not dense):
                return StateSpace()
        with suppress(ValueError):
            grid = bound(Grid(interpolate=False))
            if grid.nodes or (grid.complete and gaussian and sample.noise_variance is None):
                return Grid(interpolate=False)
    if dense:
        return Dense()
    return Inducing(
        variant="fitc" if any(node.white for node in setup.kernel.nodes()) else "variational",
        batch_size=_BATCH_SIZE if n_rows > _MINIBATCHES_FROM and not gaussian else None,
    )
