"""Two classes, coded 0 and 1, or more."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from snapgp.backend import Array
from snapgp.likelihoods import quadrature
from snapgp.likelihoods.base import Likelihood, Pair, log_normal, refuse, setting
from snapgp.likelihoods.quadrature import Terms
from snapgp.tables import Sample

_LOGIT_SCALE = 1.7  # the logistic function is close to Φ(f / 1.7)


@dataclass
class Bernoulli(Likelihood):
    """P(y = 1) is Φ(f) with `link="probit"`, and 1 / (1 + exp(-f)) with "logit"."""

    link: str = setting("probit")

    saturates = True

    def __post_init__(self) -> None:
        if self.link not in ("probit", "logit"):
            raise ValueError(f"link must be 'probit' or 'logit', not {self.link!r}.")

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return (special.log_ndtr if self.link == "probit" else special.log_expit)((2 * y - 1) * f)

    def tilted(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Terms:
        if self.link == "probit":
            return exceeds(2 * y - 1, mean, 1.0 + variance)
        return super().tilted(y, mean, variance)

    def guess(self, y: np.ndarray) -> Pair:
        return self._scale * (2 * y - 1), np.full(y.shape, 2 * self._scale**2)

    def typical(self, guesses: np.ndarray) -> np.ndarray:
        return self._scale * np.array([-1.0, 1.0])

    def moments(self, f: np.ndarray) -> Pair:
        p = np.exp(self.log_density(np.ones(()), f))
        return p, p * (1 - p)

    def predict(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
        p = self.probabilities(mean, variance)[..., 1:, :]
        spread = np.minimum(super().predict(mean, variance)[1], p * (1 - p))
        return p, spread, p * (1 - p) - spread

    def probabilities(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Of each class, (..., classes, rows)."""
        both = np.array([[0.0], [1.0]])
        return quadrature.normalised(self.tilted(both, mean, variance).value, axis=-2)[1]

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return 1.0 * (rng.random(f.shape) < self.moments(f)[0])

    def check(self, sample: Sample) -> None:
        refuse(sample, (sample.y != 0) & (sample.y != 1), "is neither 0 nor 1")

    @property
    def _scale(self) -> float:
        return 1.0 if self.link == "probit" else _LOGIT_SCALE


@dataclass
class Softmax(Likelihood):
    """One latent function for each class, all with the same kernel. `GPClassifier` counts them."""

    n_latent: int = setting(3)

    rule = "variational"
    saturates = True

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        own = (self._one_hot(y) * f).sum(axis=-2)
        return (own - quadrature.normalised(f, axis=-2)[0])[..., None, :]

    def expected(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Terms:
        log_p, slopes, z = self._at_nodes(y, mean, variance)
        bend = (slopes * z).mean(axis=0) / np.sqrt(variance)
        return Terms(log_p.mean(axis=0), slopes.mean(axis=0), -bend)

    def tilted(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Terms:
        log_p, slopes, z = self._at_nodes(y, mean, variance)
        total, weights = quadrature.normalised(log_p)
        slopes *= weights
        slope, bend = slopes.sum(axis=0), (slopes * z).sum(axis=0) / np.sqrt(variance)
        return Terms(total - math.log(len(z)), slope, slope**2 - bend)

    def guess(self, y: np.ndarray) -> Pair:
        own = self._one_hot(y)
        return 4.0 * own - 2.0, np.where(own, 4.0, 4.0 * (self.n_latent - 1))

    def typical(self, guesses: np.ndarray) -> np.ndarray:
        return np.array([-2.0, 2.0])

    def probabilities(self, mean: np.ndarray, variance: np.ndarray) -> Array:
        """Of each class, (draws, classes, rows). Each draw takes its own share of the nodes."""
        n_nodes = max(2048 // len(mean), 16)
        nodes = quadrature.lattice(2 * (n_nodes * len(mean) // 2 + 1), self.n_latent)
        nodes = nodes[: n_nodes * len(mean)].reshape(n_nodes, len(mean), -1, 1)
        std = np.sqrt(variance)
        return sum(quadrature.normalised(mean + std * z, axis=-2)[1] for z in nodes) / n_nodes

    def check(self, sample: Sample) -> None:
        refuse(sample, ~np.isin(sample.y, range(self.n_latent)), "is not a class")

    def _at_nodes(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> tuple:
        """The log density and its slopes at fixed nodes, so an average's derivatives are exact."""
        z = quadrature.lattice(128, self.n_latent)
        z = z.reshape(len(z), *[1] * (mean.ndim - 2), -1, 1)
        f, own = mean + np.sqrt(variance) * z, self._one_hot(y)
        total, p = quadrature.normalised(f, axis=-2)
        return ((own * f).sum(axis=-2) - total)[..., None, :], own - p, z

    def _one_hot(self, y: np.ndarray) -> np.ndarray:
        return y == np.arange(self.n_latent)[:, None]


def exceeds(sign: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Terms:
    """The log probability that a normal value has this sign."""
    z = sign * mean / np.sqrt(variance)
    value = special.log_ndtr(z)
    hazard = np.where(z > -1e3, np.exp(np.minimum(log_normal(z, 1.0) - value, 10.0)), -z)
    curvature = np.where(z > -1e3, hazard * (z + hazard), 1.0)
    return Terms(value, sign * hazard / np.sqrt(variance), curvature / variance)
