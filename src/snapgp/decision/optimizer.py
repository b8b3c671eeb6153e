"""Bayesian optimisation as `ask` and `tell`."""

import copy
import os
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import LinearConstraint, OptimizeResult

from snapgp.decision.pareto import non_dominated
from snapgp.decision.planner import ACQUISITIONS, Planner, Runs
from snapgp.decision.polytope import Polytope
from snapgp.decision.variables import Choice, Integer, Real, Variables
from snapgp.inference.options import Options, generator
from snapgp.kernels import Kernel
from snapgp.kernels.base import check_count
from snapgp.kernels.binding import as_kernel
from snapgp.storage import container


class Optimizer:
    """Suggests the points to evaluate next.

    Parameters
    ----------
    bounds : a list of `(low, high)`, `Real`, `Integer` or `Choice`, and points are then arrays;
        or a dict of them by name, and points are dicts
    acquisition : "ei" (with several objectives, of the hypervolume), "ucb" or "thompson"
    maximize : for all objectives, or one flag for each
    n_initial : the number of space-filling runs before the model is used
    noise_variance : None to infer it, or 0 for a deterministic objective
    linear_constraints : SciPy `LinearConstraint`s on the inputs
    reference : the worst objectives that are still of interest; by default just behind the front
    kernel, n_draws : as for `GPRegressor`, with every variable scaled to the range 0 to 1
    """

    def __init__(
        self,
        bounds: Any,
        *,
        acquisition: str = "ei",
        maximize: Any = False,
        n_initial: int = 10,
        noise_variance: float | None = None,
        linear_constraints: Any = (),
        reference: Any = None,
        kernel: str | Kernel = "matern52",
        n_draws: int = 8,
        random_state: Any = 0,
    ) -> None:
        if acquisition not in ACQUISITIONS:
            raise ValueError(f"acquisition must be one of {ACQUISITIONS}, not {acquisition!r}.")
        options = Options(as_kernel(kernel), noise_variance=noise_variance, n_draws=n_draws)
        options.check()
        self._variables = Variables(bounds)
        self._signs = np.where(np.ravel(maximize), -1.0, 1.0)
        self._n_initial = check_count("n_initial", n_initial)
        self._linear = _stacked(linear_constraints)
        polytope = Polytope(self._variables, *self._linear) if self._linear else None
        reference = None if reference is None else self._signs * np.array(reference, dtype=float)
        self._planner = Planner(self._variables, options, acquisition, polytope, reference)
        self._seed, self._n_asked = int(generator(random_state).integers(2**62)), 0
        self._points = self._pending = np.empty((0, len(self._variables)))
        self._values, self._constraints = np.empty((0, 1)), np.empty((0, 0))

    def __len__(self) -> int:
        return len(self._points)

    @property
    def pending(self) -> list[Any]:
        """The points that were asked for and not yet told."""
        return [self._variables.point(numbers) for numbers in self._pending]

    def ask(self, n: int | None = None) -> Any:
        """The next point, or a list of `n`. Until told, they steer later ones away."""
        size = 1 if n is None else check_count("n", n)
        rng, runs = np.random.default_rng([self._seed, self._n_asked]), self._runs()
        unit = self._variables.to_unit(self._pending)
        if len(self) >= self._n_initial and runs.succeeded.sum() >= 2:
            unit = self._planner.propose(runs, unit, size, rng)
        else:
            for _ in range(size):
                unit = np.r_[unit, self._planner.explore(np.r_[runs.unit, unit], rng)[None]]
        numbers = self._variables.from_unit(unit[-size:])
        self._pending, self._n_asked = np.r_[self._pending, numbers], self._n_asked + 1
        points = [self._variables.point(row) for row in numbers]
        return points[0] if n is None else points

    def add_pending(self, x: Any) -> None:
        """Note a run that is under way but was not asked for here. Later asks avoid it."""
        self._pending = np.r_[self._pending, self._variables.numbers(x)[None]]

    def tell(self, x: Any, y: Any, constraints: Any = ()) -> None:
        """Record a run, or a list of points with their results. `x` need not have been asked for.

        `y` holds one value for each objective; None, NaN or infinity marks a failure. The run is
        feasible if each of its measured `constraints` is at most zero.
        """
        if self._is_batch(x):
            rows = constraints if len(constraints) else [()] * len(x)
            if not hasattr(y, "__len__") or not len(x) == len(y) == len(rows):
                raise ValueError(f"{len(x)} points need as many results.")
            trial = copy.copy(self)  # so that one bad run records none
            for run in zip(x, y, rows, strict=True):
                trial.tell(*run)
            vars(self).update(vars(trial))
            return
        numbers = self._variables.numbers(x)
        y, constraints = (np.array(part, dtype=float).ravel() for part in (y, constraints))
        if not len(y) or not np.isfinite(y).all():
            y, constraints = (
                np.full(table.shape[1], np.nan) for table in (self._values, self._constraints)
            )
        else:
            self._expect(len(y), len(constraints))
        self._values, self._constraints = (
            np.r_[self._values, [y]],
            np.r_[self._constraints, [constraints]],
        )
        self._points = np.r_[self._points, numbers[None]]
        gaps = abs(self._variables.to_unit(self._pending) - self._variables.to_unit(numbers)).max(
            axis=1
        )
        if len(gaps) and gaps.min() < 0.02:  # a lab rounds what it was asked for
            self._pending = np.delete(self._pending, gaps.argmin(), axis=0)

    def result(self) -> OptimizeResult:
        """`x` and `fun` are the best feasible run, or with several objectives the Pareto front.

        `x_recommended` is the run with the best modelled value, `fun_recommended`; prefer it if the
        objective is noisy. `x_iters`, `func_vals` and `feasible` describe every run.
        """
        runs, points = self._runs(), [self._variables.point(row) for row in self._points]
        good = np.flatnonzero(runs.feasible)
        values = self._values if self._values.shape[1] > 1 else self._values.reshape(-1)
        result = OptimizeResult(x=None, fun=np.nan, success=bool(len(good)), nfev=len(self))
        result.update(x_iters=points, func_vals=values.copy(), feasible=runs.feasible)
        result.maximize = bool((self._signs < 0).all())
        result.message = "Found a feasible point." if len(good) else "No run was feasible."
        if len(good) and values.ndim > 1:
            front = good[non_dominated(runs.objectives[good])]
            result.update(x=[points[i] for i in front], fun=values[front])
        elif len(good):
            best = good[runs.objectives[good, 0].argmin()]
            planner = replace(self._planner, starts={})  # looking must not change later asks
            (model,) = planner.objective_models(runs, np.random.default_rng(self._seed))
            means = model.scaling.outputs(model.mean(runs.unit[good]).mean(axis=0))
            result.update(x=points[best], fun=float(values[best]))
            result.x_recommended = points[good[means.argmin()]]
            result.fun_recommended = float(self._signs[0] * means.min())
        return result

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state atomically. A loaded copy asks for exactly the same points."""
        state = {name: getattr(self, f"_{name}") for name in _STATE}
        container.write(
            path,
            "optimiser",
            {**state, "settings": self.settings(), "starts": self._planner.starts},
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str], custom: Any = ()) -> "Optimizer":
        def restore(settings: dict[str, Any], starts: dict[str, Any], **state: Any) -> "Optimizer":
            linear = settings.pop("linear_constraints")
            optimizer = cls(
                **settings, linear_constraints=LinearConstraint(*linear) if linear else ()
            )
            optimizer._planner.starts = starts
            vars(optimizer).update({f"_{name}": state[name] for name in _STATE})
            return optimizer

        return container.read(path, "optimiser", restore, [Real, Integer, Choice, *custom])

    def settings(self) -> dict[str, Any]:
        """What it was built with, apart from the seed."""
        planner, (names, items) = self._planner, (self._variables.names, self._variables.items)
        return {
            "bounds": dict(zip(names, items, strict=True)) if names else items,
            "acquisition": planner.acquisition,
            "maximize": (self._signs < 0).tolist(),
            "n_initial": self._n_initial,
            "noise_variance": planner.options.noise_variance,
            "linear_constraints": [part.tolist() for part in self._linear],
            "reference": None
            if planner.reference is None
            else (self._signs * planner.reference).tolist(),
            "kernel": planner.options.kernel,
            "n_draws": planner.options.n_draws,
        }

    def _runs(self) -> Runs:
        signs = self._signs if self._values.shape[1] == len(self._signs) else self._signs[0]
        return Runs(self._variables.to_unit(self._points), signs * self._values, self._constraints)

    def _is_batch(self, x: Any) -> bool:
        if hasattr(x, "keys") or not hasattr(x, "__len__") or not len(x):
            return False
        options = getattr(self._variables.items[0], "options", ())
        is_option = any(
            x[0] is option or (isinstance(x[0], tuple | str) and x[0] == option)
            for option in options
        )
        return np.iterable(x[0]) and not isinstance(x[0], str) and not is_option

    def _expect(self, count: int, n_constraints: int) -> None:
        """The first run that succeeds settles how many objectives and constraints there are."""
        reference = self._planner.reference
        if len(self._signs) not in (1, count) or (
            reference is not None and len(reference) != count
        ):
            raise ValueError(f"maximize and reference must match the {count} objective(s).")
        if count > 1 and self._planner.acquisition != "ei":
            raise ValueError("Several objectives need acquisition='ei'.")
        if not np.isfinite(self._values).any():
            self._values = np.full((len(self), count), np.nan)
            self._constraints = np.full((len(self), n_constraints), np.nan)
        earlier = self._values.shape[1], self._constraints.shape[1]
        if earlier != (count, n_constraints):
            raise ValueError(
                f"Earlier runs had {earlier[0]} objective(s) and {earlier[1]} constraint(s), "
                f"but this one has {count} and {n_constraints}."
            )


_STATE = ("seed", "n_asked", "points", "values", "constraints", "pending")


def _stacked(constraints: Any) -> list[np.ndarray]:
    """Linear constraints as one matrix and its lower and upper limits; empty if there are none."""
    constraints = [constraints] if isinstance(constraints, LinearConstraint) else list(constraints)
    if not all(isinstance(constraint, LinearConstraint) for constraint in constraints):
        raise ValueError("linear_constraints takes scipy.optimize.LinearConstraint objects.")
    return [
        np.concatenate(part) for part in zip(*((c.A, c.lb, c.ub) for c in constraints), strict=True)
    ]
