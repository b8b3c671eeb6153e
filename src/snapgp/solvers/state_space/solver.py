"""The choice of the time column, the evidence and its probe."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np

from snapgp import backend
from snapgp.kernels import Kernel
from snapgp.kernels.base import STEP, steps
from snapgp.means import Mean
from snapgp.parameters import Space
from snapgp.solvers.base import Conditioned, Probe, Sites, Solver
from snapgp.solvers.state_space.form import Form
from snapgp.solvers.state_space.posterior import StateSpacePosterior, sort, unsort
from snapgp.solvers.state_space.series import Series
from snapgp.solvers.state_space.sweeps import (
    Blocks,
    Filtered,
    push,
    recursions,
    refilter,
    run_smoother,
)
from snapgp.solvers.state_space.terms import Terms
from snapgp.solvers.structured import bound

_MAX_STATES = 1500
_JITTERS = (0.0, 1e-12, 1e-11, 1e-10, 1e-9, 1e-8, 1e-6, 1e-4, 1e-2)  # of the prior variance
_SUBSET_FROM = 5000  # rows
_SUBSET_SHARE = 8
_STRETCHES = 4


@dataclass(frozen=True)
class StateSpace(Solver):
    """`time` is the position of the time column; by default, the one with the smallest state."""

    time: int | None = None
    form: Any = field(default=None, init=False, compare=False, repr=False)  # at the stated θ
    order: Any = field(default=None, init=False, compare=False, repr=False)

    name = "state-space"

    @property
    def n_states(self) -> int:
        """Once bound. A row costs about the square of this in time, and this in memory."""
        return self.form.size

    @property
    def exact(self) -> bool:
        """Once bound: whether no factor in time is approximated."""
        return all(modes.exact for modes in self.form.modes)

    def bind(self, kernel: Kernel, mean: Mean, X: np.ndarray) -> "StateSpace":
        width, space, forms, refusals = X.shape[1], Space(kernel.parameters), [], []
        theta = space.expand(space.stated())
        if self.time not in (None, *range(width)):
            raise ValueError(
                f"time must be the position of one of {width} columns, not {self.time!r}."
            )
        for time in range(width) if self.time is None else [self.time]:
            try:
                forms.append(Form(Terms.of(kernel, X, time), mean, theta, width))
            except ValueError as refusal:
                refusals.append(refusal)
        if not forms:
            raise refusals[0]
        form = min(forms, key=lambda form: form.size)
        if form.size > _MAX_STATES:
            raise ValueError(
                f"This kernel needs {form.size:,} states, and solver='state-space' takes up to "
                f"{_MAX_STATES:,}. Use fewer terms or stations, or Matérn kernels in place of SE."
            )
        recursions()
        times = X[:, form.terms.time]
        order = times.argsort(kind="stable") if (times[1:] < times[:-1]).any() else np.arange(0)
        return bound(self, form=form, order=order)

    def subset(self, X: np.ndarray) -> np.ndarray | None:
        """A few unbroken stretches, which show both the shortest scales and the longest."""
        if len(X) < _SUBSET_FROM:
            return None
        length = len(X) // (_SUBSET_SHARE * _STRETCHES)
        starts = np.linspace(0, len(X) - length, _STRETCHES, dtype=int)
        return sort(np.arange(len(X)), self.order)[(starts[:, None] + np.arange(length)).ravel()]

    def check_size(self, n_rows: int, kernel: Kernel, n_draws: int) -> None:
        size = self.n_states if self.form else 2
        backend.check_memory(
            n_rows * (3 * size + 4 * kernel.size + 20 + n_draws * (size + 3)),
            f"A state-space fit of {n_rows:,} rows",
            "Fit on fewer rows, or with fewer draws.",
        )

    def prepare(
        self, kernel: Kernel, mean: Mean, theta: np.ndarray, X: np.ndarray
    ) -> Callable[[Sites], Conditioned]:
        return partial(self._condition, kernel, Form(self.form.terms, mean, theta, X.shape[1]), X)

    def _condition(self, kernel: Kernel, form: Form, X: np.ndarray, sites: Sites) -> Conditioned:
        theta, order = form.theta, self.order
        ordered, values = sort(X, order), sort(sites.values, order)[:, None]
        noise = sort(np.broadcast_to(sites.variances, len(X)), order)
        noise = noise + form.terms.white_variances(theta, ordered)
        scale = float(kernel.diagonal(theta, X[:1])[0])
        for jitter in _JITTERS:
            added = backend.FLOOR + (backend.NUGGET + jitter) * scale
            series, filtered = Series.empty(form).extended(ordered, values, noise + added)
            if filtered.sound:
                break
        else:
            raise np.linalg.LinAlgError("The Kalman filter lost all precision, even with jitter.")

        def diagonal(theta: np.ndarray) -> np.ndarray:
            nugget = (backend.NUGGET + jitter) * kernel.diagonal(theta, X[:1])
            return nugget + form.terms.white_variances(theta, ordered)

        @cache
        def gradient() -> tuple[Probe, np.ndarray]:
            slopes = [
                (diagonal(theta + h) - diagonal(theta - h)) / (2 * STEP) for h in steps(theta)
            ]
            if sites.slopes is not None:
                slopes += [sort(s, order) if len(s) > 1 else s for s in sites.slopes.T]
            return _differentiate(
                form, filtered, np.column_stack(np.broadcast_arrays(*slopes)), order
            )

        def probe(with_information: bool) -> Probe:
            result, pushes = gradient()
            if not with_information:
                return result
            return result._replace(information=_information(form, filtered, pushes))

        fields = (kernel, form.mean, theta, X, sites, *filtered.evidence())
        return StateSpacePosterior(*fields, series, order, added), probe


def _differentiate(
    form: Form, filtered: Filtered, diagonals: np.ndarray, order: np.ndarray
) -> tuple[Probe, np.ndarray]:
    """Also each (∂K/∂θₚ) α. `diagonals` (N or 1, P) are the derivatives that the state lacks."""
    smoothed = run_smoother(form, filtered, Blocks.one(len(filtered.gains)), traced=True)
    alpha, precisions = smoothed.solution()
    pushes, (later, earlier) = alpha[:, None] * diagonals, form.slopes()
    push(form, filtered.rows, later, True, alpha, pushes)
    push(form, filtered.rows, earlier, False, alpha, pushes)
    complexity = 0.5 * precisions.reshape(len(diagonals), -1).sum(axis=1) @ diagonals
    complexity[: len(form.theta)] += np.tensordot(smoothed.traces, later)
    fit = 0.5 * alpha @ pushes
    return Probe(fit, complexity, None, unsort(alpha, order), unsort(precisions, order)), pushes


def _information(form: Form, filtered: Filtered, pushes: np.ndarray) -> np.ndarray:
    state = np.zeros((form.size, pushes.shape[1]))
    innovations = refilter(form, filtered, slice(None), pushes, state)
    return 0.5 * (innovations.T * filtered.precisions) @ innovations
