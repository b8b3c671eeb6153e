"""Bayesian quadrature: the integral of a GP fitted to a function, with its error bar."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import qmc

from snapgp import backend
from snapgp.decision.active import greedy_picks
from snapgp.decision.evidence import Evidence
from snapgp.decision.measures import Measure, as_measure
from snapgp.decision.surrogate import Surrogate
from snapgp.decision.variables import Variables
from snapgp.inference.options import Options, generator
from snapgp.kernels.base import check_count
from snapgp.parameters.priors import LogNormal
from snapgp.tables import Schema

_N_CANDIDATES = 2048
_JACKKNIFE_SHARE = 0.09  # leaving out a node that was placed with care overstates the error


class Integral(NamedTuple):
    mean: float
    std: float
    x: np.ndarray  # the points that were evaluated
    y: np.ndarray


def integrate(
    f: Callable[[np.ndarray], float],
    bounds: Any = None,
    n_calls: int = 50,
    random_state: Any = 0,
    *,
    gaussian: Any = None,
    log: bool = False,
) -> Integral:
    """The integral of `f` over the box `bounds`, or its expectation under `gaussian=(mean, cov)`.

    With `log=True`, `f` is a log density, and `mean` and `std` are of the log of its integral.
    """
    measure, rng = as_measure(bounds, gaussian), generator(random_state)
    if check_count("n_calls", n_calls) < 3:
        raise ValueError("n_calls must be at least 3.")
    width = len(measure[0])
    schema, method = Variables([(0, 1)] * width).schema, Evidence if log else Quadrature
    unit, y = np.empty((0, width)), np.empty(0)
    new = _spread(measure, min(n_calls, max(4 + 2 * width, n_calls // 5)), rng)
    while True:
        unit, y = np.r_[unit, new], np.r_[y, [_evaluate(f, x, log) for x in measure.points(new)]]
        with backend.blas_threads(len(y)):
            model = method.fit(measure, unit, y, schema, rng)
            if len(y) == n_calls:
                return Integral(*model.estimate(), measure.points(unit), y)
            new = model.next_points(n_calls - len(y))


class Quadrature(NamedTuple):
    """A GP with the squared exponential kernel, whose integrals are known in closed form."""

    measure: Measure
    surrogate: Surrogate
    options: Options
    rng: np.random.Generator

    @classmethod
    def fit(
        cls,
        measure: Measure,
        unit: np.ndarray,
        y: np.ndarray,
        schema: Schema,
        rng: np.random.Generator,
    ) -> "Quadrature":
        # The function is exact; a little noise stands in for what the kernel cannot follow.
        priors = {"noise_sd": LogNormal(math.log(1e-4 * (y.std() or 1.0)), 3.0)}
        options = Options("se", "map", solver="dense", random_state=rng, priors=priors)
        return cls(measure, Surrogate.fit(unit, y, schema, options, None), options, rng)

    def estimate(self) -> tuple[float, float]:
        """Over the draws, so that doubt about the hyperparameters is part of the error bar."""
        point, (unit, y, *_) = self.surrogate.component, self.surrogate.sample
        schema, options = (
            Schema(point.model.columns, False),
            self.options._replace(inference="bayes"),
        )
        component = Surrogate.fit(unit, y, schema, options, point.values()).component
        model, scaling, moments = component.model, component.setup.scaling, []
        for theta in component.draws:
            rows = np.array([self._with_values(theta, model.X), model.y])
            integral, values = model.evaluate(theta).posterior.whiten(rows)
            prior = 1 + math.exp(2 * theta[-2]) * self.measure.kernel_total(np.exp(theta[:-2]))
            moments.append((integral @ values, abs(prior - integral @ integral)))
        means, variances = np.transpose(moments)
        std = scaling.y_scale * math.sqrt(variances.mean() + means.var() + self._misfit())
        return self.measure.mass * float(scaling.outputs(means.mean())), self.measure.mass * std

    def next_points(self, most: int) -> np.ndarray:
        """Those that, one after another, most reduce the variance of the integral.

        Refitting only when the points have grown by a third keeps the cost near that of one fit.
        """
        model, theta = self.surrogate.component.model, self.surrogate.component.mode
        n = min(most, max(1, len(model.y) // 3))
        X = _spread(self.measure, max(_N_CANDIDATES, 8 * n), self.rng) - 0.5
        posterior = model.evaluate(theta).posterior

        def prior(A: np.ndarray) -> np.ndarray:
            return 1 + model.kernel.matrix(theta[:-1], A, X)

        seen = posterior.whiten(np.r_[self._with_values(theta, model.X)[None], prior(model.X).T])
        integral, seen = seen[0], seen[1:]
        picks = greedy_picks(
            posterior.marginals(X)[1],
            lambda row: prior(X[[row]])[0] - seen @ seen[row],
            math.exp(2 * theta[-1]),
            n,
            (self._with_values(theta, X) - seen @ integral)[None],
        )
        return X[picks] + 0.5

    def _misfit(self) -> float:
        """A share of the jackknife variance, which grows where the kernel is too smooth for f."""
        component, (posterior,) = self.surrogate.component, self.surrogate.posteriors
        model = component.model
        rows = np.r_[self._with_values(component.mode, model.X)[None], np.eye(len(model.y))]
        whitened = posterior.whiten(rows)
        changes = whitened[1:] @ whitened[0] * (model.y - posterior.leave_one_out()[0])
        return _JACKKNIFE_SHARE * float(changes @ changes)

    def _with_values(self, theta: np.ndarray, X: np.ndarray) -> np.ndarray:
        """The prior covariance of the integral with the function; the 1 is the constant mean's."""
        return 1 + math.exp(2 * theta[-2]) * self.measure.kernel_mean(np.exp(theta[:-2]), X + 0.5)


def _spread(measure: Measure, size: int, rng: np.random.Generator) -> np.ndarray:
    return measure.spread(qmc.LatinHypercube(len(measure[0]), rng=rng).random(size))


def _evaluate(f: Callable[[np.ndarray], float], x: np.ndarray, log: bool) -> float:
    value = np.asarray(f(x), dtype=float)
    if value.size != 1 or not (np.isfinite(value) or (log and value == -np.inf)):
        raise ValueError(f"f must return one finite number, but gave {value} at {x}.")
    return value.item()
