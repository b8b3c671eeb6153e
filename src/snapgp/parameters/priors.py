"""Priors on positive hyperparameters, stated in the user's units.

Inference works on logarithms, so each prior gives the density of u = log(value), Jacobian included.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields

import numpy as np
from scipy import special

from snapgp.backend import Array, namespace

_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


@dataclass(frozen=True)
class Prior(ABC):
    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if not math.isfinite(value) or (value <= 0 and field.name != "mu"):
                raise ValueError(f"{type(self).__name__} cannot take {field.name}={value}.")

    @abstractmethod
    def terms(self, u: Array) -> tuple[Array, Array, Array]:
        """The log density of u, its derivative, and minus its second derivative."""

    @abstractmethod
    def log_moments(self) -> tuple[float, float]:
        """The mean and standard deviation of u."""


@dataclass(frozen=True)
class LogNormal(Prior):
    """log(value) is normal with mean `mu` and standard deviation `sigma`."""

    mu: float = 0.0
    sigma: float = 1.0

    def terms(self, u: Array) -> tuple[Array, Array, Array]:
        z = (u - self.mu) / self.sigma
        normaliser = math.log(self.sigma) + _HALF_LOG_2PI
        return -0.5 * z * z - normaliser, -z / self.sigma, 0.0 * z + self.sigma**-2

    def log_moments(self) -> tuple[float, float]:
        return self.mu, self.sigma


@dataclass(frozen=True)
class Gamma(Prior):
    """With mean `shape / rate`."""

    shape: float
    rate: float

    def terms(self, u: Array) -> tuple[Array, Array, Array]:
        v = u + math.log(self.rate)
        x = namespace(u).exp(v)
        return self.shape * v - x - math.lgamma(self.shape), self.shape - x, x

    def log_moments(self) -> tuple[float, float]:
        mean = special.digamma(self.shape) - math.log(self.rate)
        return float(mean), math.sqrt(special.zeta(2, self.shape))


@dataclass(frozen=True)
class InverseGamma(Prior):
    """1 / value is Gamma(`shape`, rate `scale`)."""

    shape: float
    scale: float

    def terms(self, u: Array) -> tuple[Array, Array, Array]:
        density, slope, curvature = Gamma(self.shape, self.scale).terms(-u)
        return density, -slope, curvature

    def log_moments(self) -> tuple[float, float]:
        mean, std = Gamma(self.shape, self.scale).log_moments()
        return -mean, std


@dataclass(frozen=True)
class HalfNormal(Prior):
    scale: float = 1.0

    def terms(self, u: Array) -> tuple[Array, Array, Array]:
        v = u - math.log(self.scale)
        square = namespace(u).exp(2 * v)
        return v - 0.5 * square + (math.log(2) - _HALF_LOG_2PI), 1 - square, 2 * square

    def log_moments(self) -> tuple[float, float]:
        return math.log(self.scale) - (np.euler_gamma + math.log(2)) / 2, math.pi / math.sqrt(8)


@dataclass(frozen=True)
class HalfCauchy(Prior):
    scale: float = 1.0

    def terms(self, u: Array) -> tuple[Array, Array, Array]:
        xp = namespace(u)
        v = u - math.log(self.scale)
        slope = -xp.tanh(v)
        return math.log(2 / math.pi) - xp.logaddexp(v, -v), slope, 1 - slope * slope

    def log_moments(self) -> tuple[float, float]:
        return math.log(self.scale), math.pi / 2


@dataclass(frozen=True)
class SmoothedBox(Prior):
    """Flat from `low` to `high`, with Gaussian shoulders of width `sigma`."""

    low: float
    high: float
    sigma: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low >= self.high:
            raise ValueError(f"SmoothedBox needs low < high, not {self.low} and {self.high}.")

    def terms(self, u: Array) -> tuple[Array, Array, Array]:
        xp = namespace(u)
        x = xp.exp(u)
        excess = (x - xp.clip(x, self.low, self.high)) / self.sigma
        reach = x / self.sigma
        shoulders = math.sqrt(2 * math.pi) * self.sigma * special.ndtr(self.low / self.sigma)
        density = u - 0.5 * excess * excess - math.log(self.high - self.low + shoulders)
        return density, 1 - excess * reach, reach * (excess + reach * (excess != 0))

    def log_moments(self) -> tuple[float, float]:
        lowest = max(self.low - 6 * self.sigma, 1e-5 * self.high)
        u = np.linspace(math.log(lowest), math.log(self.high + 6 * self.sigma), 256)
        weights = special.softmax(self.terms(u)[0])
        mean = weights @ u
        return float(mean), math.sqrt(weights @ (u - mean) ** 2)
