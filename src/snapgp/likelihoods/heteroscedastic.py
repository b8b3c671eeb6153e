"""Gaussian noise whose level is a second latent function."""

import math
from dataclasses import dataclass

import numpy as np

from snapgp.likelihoods import quadrature
from snapgp.likelihoods.base import Additive, Pair, log_normal
from snapgp.likelihoods.quadrature import Terms
from snapgp.parameters import Scaling

_LOG_SHARE = -1.2  # the prior's middle: noise of 0.3 standard deviations of y
_LOG_SPREAD = 1.5


@dataclass
class Heteroscedastic(Additive):
    """The second function is the log of the noise's standard deviation."""

    rule = "variational"
    n_latent = 2

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        mean, noise = self.moments(f)
        return log_normal(y - mean, noise)

    def expected(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Terms:
        precision = _exp(2 * (variance[1] - mean[1]))
        misfit = ((y - mean[0]) ** 2 + variance[0]) * precision
        value = -0.5 * (misfit + math.log(2 * math.pi)) - mean[1]
        slope = np.array([(y - mean[0]) * precision, misfit - 1])
        return Terms(value[None], slope, np.array([precision, 2 * misfit]))

    def tilted(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Terms:
        error, spread = y - mean[..., :1, :], variance[..., :1, :]
        bend = 0.5 * np.log(error**2 + spread + 1e-300)
        nodes = quadrature.around(mean[..., 1:, :], variance[..., 1:, :], bend, np.ones(()))
        total = spread + _exp(2 * nodes.f)
        log_densities = log_normal(error, total)
        weights = quadrature.normalised(nodes.log_weights + log_densities)[1]
        slope = (weights * error / total).sum(axis=0)
        curvature = (weights * (1 / total - (error / total - slope) ** 2)).sum(axis=0)
        value, *level = nodes.tilted(log_densities)
        pairs = zip((slope, curvature), level, strict=True)
        return Terms(value, *(np.concatenate(pair, axis=-2) for pair in pairs))

    def guess(self, y: np.ndarray) -> Pair:
        noise, ones = 0.3 * (y.std() or abs(y[0]) or 1.0), np.ones_like(y)
        return np.array([y, math.log(noise) * ones]), np.array([noise**2 * ones, 0.5 * ones])

    def moments(self, f: np.ndarray) -> Pair:
        return f[..., :1, :], _exp(2 * f[..., 1:, :])

    def predict(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
        return mean[..., :1, :], variance[..., :1, :], self.moments(mean + variance)[1]

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        mean, noise = self.moments(f)
        return mean + np.sqrt(noise) * rng.standard_normal(mean.shape)

    def units(self, scaling: Scaling) -> Pair:
        offsets = [scaling.y_offset, math.log(scaling.y_scale) + _LOG_SHARE]
        return np.c_[offsets], np.c_[[scaling.y_scale, _LOG_SPREAD]]


def _exp(exponent: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(exponent, -660.0, 660.0))
