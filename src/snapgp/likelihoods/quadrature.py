"""Averages of a likelihood over a normal latent value, with their derivatives in its mean."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

_NODES = 64
_REACH = 7.0  # standard deviations


class Terms(NamedTuple):
    """For each row, (1, N); the derivatives are in each latent function's mean, (L, N)."""

    value: np.ndarray
    slope: np.ndarray
    curvature: np.ndarray  # minus the second derivative


class Nodes(NamedTuple):
    """Along a new first axis. Derivatives fall on the normal density, not the likelihood."""

    f: np.ndarray
    z: np.ndarray
    log_weights: np.ndarray
    std: np.ndarray

    def expected(self, log_densities: np.ndarray) -> Terms:
        weights = np.exp(self.log_weights)
        value = (weights * log_densities).sum(axis=0)
        weighted = weights * (log_densities - value) * self.z
        return Terms(
            value, weighted.sum(axis=0) / self.std, -(weighted * self.z).sum(axis=0) / self.std**2
        )

    def tilted(self, log_densities: np.ndarray) -> Terms:
        value, weights = normalised(self.log_weights + log_densities)
        shift = (weights * self.z).sum(axis=0)
        spread = (weights * (self.z - shift) ** 2).sum(axis=0)
        return Terms(value, shift / self.std, (1.0 - spread) / self.std**2)


def around(mean: np.ndarray, variance: np.ndarray, center: np.ndarray, width2: np.ndarray) -> Nodes:
    """The trapezoid rule for a normal times a likelihood that bends near `center`.

    Gauss-Hermite nodes step over a likelihood much narrower than the normal. These thin out
    geometrically from `center`, so they resolve both.
    """
    std = np.sqrt(np.maximum(variance, 1e-12 * width2))
    center, width = np.clip((center - mean) / std, -100.0, 100.0), np.sqrt(width2) / std
    pulled = np.clip(center / (1.0 + width**2), -30.0, 30.0)
    low = np.arcsinh((np.minimum(pulled, 0.0) - _REACH - center) / width)
    high = np.arcsinh((np.maximum(pulled, 0.0) + _REACH - center) / width)
    growth = np.exp(low + np.multiply.outer(np.linspace(0, 1, _NODES), high - low))
    z = center + 0.5 * width * (growth - 1.0 / growth)
    log_weights = np.log(growth + 1.0 / growth) - 0.5 * z * z
    return Nodes(mean + std * z, z, log_weights - normalised(log_weights)[0], std)


def normalised(log_weights: np.ndarray, axis: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The log of the weights' sum, and their shares of it."""
    top = log_weights.max(axis=axis, keepdims=True)
    weights = np.exp(np.maximum(log_weights - top, -100.0))
    total = weights.sum(axis=axis, keepdims=True)
    return (top + np.log(total)).squeeze(axis), weights / total


@cache
def hermite(ndim: int, n_nodes: int = 24) -> tuple[np.ndarray, np.ndarray]:
    """Standard normal nodes and their weights, on an axis before `ndim` others."""
    z, weights = np.polynomial.hermite_e.hermegauss(n_nodes)
    shape = (-1,) + (1,) * ndim
    return z.reshape(shape), (weights / weights.sum()).reshape(shape)


@cache
def lattice(n_nodes: int, width: int) -> np.ndarray:
    """Evenly spread standard normal points (nodes, width), in opposite pairs."""
    from scipy import special

    root = 2.0
    for _ in range(40):  # the generalised golden ratio
        root = (1.0 + root) ** (1.0 / (width + 1))
    points = np.arange(1, n_nodes // 2 + 1)[:, None] * root ** -np.arange(1.0, width + 1) % 1.0
    z = special.ndtri((points.argsort(axis=0).argsort(axis=0) + 0.5) / len(points))
    z = np.r_[z, -z]
    variances, axes = np.linalg.eigh(z.T @ z / len(z))
    return z @ (axes / np.sqrt(np.maximum(variances, 0.1))) @ axes.T


def locate(
    log_density: Callable[[np.ndarray], np.ndarray], y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where each row's density peaks in f, or levels off, and its squared width there."""
    reach = np.arcsinh(4.0 * max(abs(y).max(), 10.0))
    grid = np.sinh(np.linspace(-reach, reach, 65))[:, None] + 0.0 * y
    for _ in range(8):
        with np.errstate(all="ignore"):
            values = np.nan_to_num(log_density(grid), nan=-np.inf, neginf=-1e300)
        near = values > values.max(axis=0) - 1.0
        first, last = near.argmax(axis=0), len(grid) - 1 - near[::-1].argmax(axis=0)
        ends = np.clip([first - 1, last + 1], 0, len(grid) - 1)
        (low, high), open_ends = np.take_along_axis(grid, ends, axis=0), near[[0, -1]]
        low = np.where(open_ends[0] & ~open_ends[1], np.maximum(low, high - 6.0), low)
        high = np.where(open_ends[1] & ~open_ends[0], np.minimum(high, low + 6.0), high)
        if len(grid) < 65 and (last - first > 4).all():
            break
        grid = np.linspace(low, high, 17)
    return 0.5 * (low + high), np.maximum((high - low) ** 2 / 8, 1e-24)
