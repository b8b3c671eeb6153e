"""The integral of exp(f), from a GP on the log density f.

The model's exponential has no closed-form integral, but it is cheap to evaluate, so adaptive
importance sampling integrates it. The model's own doubt is carried through to first order.
"""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from snapgp.decision.active import greedy_picks
from snapgp.decision.measures import Measure
from snapgp.decision.surrogate import Surrogate
from snapgp.inference.draws import resample
from snapgp.inference.options import Options
from snapgp.kernels import Matern52, Polynomial, Warped
from snapgp.tables import Schema

_DEPTH = 25.0  # nats below the best value, and more per dimension, from where f is compressed
_N_SAMPLES = 1024
_N_NODES = 300


class Evidence(NamedTuple):
    measure: Measure
    surrogate: Surrogate
    unit: np.ndarray
    rng: np.random.Generator

    @classmethod
    def fit(
        cls,
        measure: Measure,
        unit: np.ndarray,
        y: np.ndarray,
        schema: Schema,
        rng: np.random.Generator,
    ) -> "Evidence":
        """A quadratic carries the bulk of a log density, warps its skew, and Matérn the rest."""
        finite = np.isfinite(y)
        if not finite.any():
            raise ValueError(f"f was -inf at all of the first {len(y)} points; narrow the bounds.")
        # Until enough points are near the top, the deep ones show the way there.
        enough = np.sort(y[finite])[-min(finite.sum(), (unit.shape[1] + 2) ** 2) :][0]
        level = min(y.max() - _DEPTH - 2 * unit.shape[1], enough)
        depth = y.max() - level
        below = np.where(finite, np.maximum(level - y, 0), 0)
        compressed = np.maximum(y, level) - depth * np.log1p(below / depth)
        options = Options(
            Warped(Matern52() + Polynomial(2)), solver="dense", n_draws=4, random_state=rng
        )
        return cls(measure, Surrogate.fit(unit, compressed, schema, options, None), unit, rng)

    def estimate(self) -> tuple[float, float]:
        """The log of the integral, and its standard deviation."""
        points, log_weights = self._weighted_points(8 * _N_SAMPLES)
        weights = special.softmax(log_weights)
        nodes = self.rng.choice(points, _N_NODES, p=weights)
        variance = self._covariance(nodes).mean() + weights @ weights - 1 / len(weights)
        mean = special.logsumexp(log_weights) + np.log(self.measure.mass / len(points))
        return float(mean), float(variance**0.5)

    def next_points(self, most: int) -> np.ndarray:
        """Where the integral is least certain, allowing for mass that the model may have missed."""
        n = min(most, 1 + len(self.unit) // 8)
        points, log_weights = self._weighted_points(_N_SAMPLES, optimism=2.0)
        nodes = points[np.unique(resample(0.6 * log_weights, _N_NODES, self.rng))]
        nodes = np.r_[nodes, points[np.isfinite(log_weights)][:n]]
        covariance = self._covariance(nodes) / self.surrogate.scaling.y_variance
        picks = greedy_picks(
            covariance.diagonal(), covariance.__getitem__, self.surrogate.noise, n, covariance[:-n]
        )
        return nodes[picks]

    def _covariance(self, unit: np.ndarray) -> np.ndarray:
        joints = [p.joint(unit - 0.5) for p in self.surrogate.component.each_posterior()]
        means, covariances = map(np.array, zip(*joints, strict=True))
        return self.surrogate.scaling.y_variance * (
            covariances.mean(axis=0) + np.cov(means.T, bias=True)
        )

    def _weighted_points(self, size: int, optimism: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """From a mixture of a wide Student-t and one that adapts to the mass, in a few rounds."""
        width = self.unit.shape[1]
        wide = stats.multivariate_t(np.full(width, 0.5), 0.06 * np.eye(width), df=8, seed=self.rng)
        points, spread = self.unit, wide.shape
        log_weights = self._log_integrand(points, optimism)
        for count in (*[_N_SAMPLES // 2] * 3, size):
            chosen = points[resample(log_weights, 256, self.rng)]
            spread = np.atleast_2d(np.cov(chosen.T)) + 0.05 * spread
            near = stats.multivariate_t(chosen.mean(axis=0), spread, df=4, seed=self.rng)
            points = np.r_[wide.rvs(count // 4), near.rvs(count - count // 4)].reshape(count, width)
            proposal = np.logaddexp(
                np.log(0.25) + wide.logpdf(points), np.log(0.75) + near.logpdf(points)
            )
            log_weights = self._log_integrand(points, optimism) - proposal
        return points, log_weights

    def _log_integrand(self, unit: np.ndarray, optimism: float) -> np.ndarray:
        if optimism:
            means, stds, _ = self.surrogate.predict(unit)
            means = means + optimism * stds
        else:
            means = self.surrogate.mean(unit)
        return self.surrogate.scaling.outputs(means.mean(axis=0)) + self.measure.log_density(unit)
