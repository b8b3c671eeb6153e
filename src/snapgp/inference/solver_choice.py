"""Which solver a fit uses, and how many draws it can afford."""

import re
from collections.abc import Sequence
from contextlib import suppress

from snapgp import backend, solvers
from snapgp.gp import Setup
from snapgp.likelihoods import Gaussian
from snapgp.solvers import Dense, Inducing, Iterative, Solver, StateSpace
from snapgp.solvers.device import OnDevice
from snapgp.tables import Column, Sample

# In rows.
DENSE_UP_TO = 5000
LATENT_DENSE_UP_TO = 2000  # a site rule factorises many times for each θ
THIN_FROM = 2000  # beyond it draws barely differ, and each is a large matrix
_STRUCTURE_FROM = 2000  # below it a dense fit is over before a compiler has loaded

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
    return chosen if device == "cpu" else _on_device(chosen, device)


def draws_for(n_draws: int, n_rows: int, solver: object = None) -> int:
    return min(int(n_draws), max(2, round(n_draws * (THIN_FROM / n_rows) ** 2)))


def _automatic(setup: Setup, sample: Sample, columns: Sequence[Column], on_cpu: bool) -> Solver:
    """The cheapest exact solver if one is affordable. A fit may trade `Inducing` for `Experts`."""
    n_rows = len(sample.y)
    if n_rows <= _STRUCTURE_FROM:
        return Dense()
    dense = n_rows <= (
        DENSE_UP_TO if isinstance(setup.likelihood, Gaussian) else LATENT_DENSE_UP_TO
    )
    if on_cpu and not any(node.learns for node in setup.kernel.nodes()):
        with suppress(ValueError, ImportError):
            series = setup._replace(solver=StateSpace()).model(sample, columns).solver
            assert isinstance(series, StateSpace)
            size = series.n_states
            quick = size <= _FEW_STATES or n_rows * size**2 <= _FILTER_WORK
            if quick and n_rows > _ROWS_PER_STATE * size and (series.exact or not dense):
                return StateSpace()
    return Dense() if dense else Inducing()


def _on_device(solver: Solver, device: str) -> Solver:
    if not (isinstance(device, str) and re.fullmatch(r"torch|cuda(:\d{1,2})?", device)):
        raise ValueError(f"device must be 'cpu', 'cuda', 'cuda:N' or 'torch', not {device!r}.")
    if not isinstance(solver, Dense | Inducing | Iterative):
        raise ValueError(
            f"solver={solver.name!r} runs only on device='cpu'. "
            "The dense, inducing and iterative solvers run on other devices."
        )
    backend.require("torch", "torch")
    if not backend.has_device(device):
        raise ValueError(f"device={device!r} was asked for, but PyTorch finds no such CUDA device.")
    return OnDevice(solver, device)
