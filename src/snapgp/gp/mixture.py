"""Predictions in the user's units, averaged over components and their draws."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from snapgp import backend
from snapgp.backend import Array
from snapgp.gp import functions
from snapgp.gp.blocks import each_draw
from snapgp.gp.setup import Component
from snapgp.parameters import Warp
from snapgp.tables import Column

_CHUNK_ELEMENTS = 2**18  # draws x rows held at once
_MAX_ROUNDS = 100

Noise = np.ndarray | None  # for each new row, in the units of y squared; None is the model's own


class LeaveOneOut(NamedTuple):
    """Each training row's observation, as predicted from the other rows."""

    mean: np.ndarray
    variance: np.ndarray
    log_density: np.ndarray


class _Normals(NamedTuple):
    """One component's predictions (draws, rows) of the warped target."""

    warp: Warp
    weight: float | np.ndarray  # of each draw
    mean: np.ndarray
    variance: np.ndarray

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        pair = (self.mean, self.variance)
        return self.warp.mean(*pair), self.warp.covariance(pair, pair, self.variance)

    def log_density(self, y: np.ndarray) -> np.ndarray:
        variance = np.maximum(self.variance, np.finfo(float).tiny)
        with np.errstate(over="ignore"):
            squares = (self.warp.forward(y) - self.mean) ** 2 / variance
        return self.warp.log_slope(y) - 0.5 * (squares + np.log(2 * np.pi * variance))


class Mixture(NamedTuple):
    """Rows `X` are encoded but not scaled. Results do not depend on how they are chunked."""

    components: Sequence[Component]

    def with_rows(self, per_row: np.ndarray | None) -> "Mixture":
        return self

    def reading(self, columns: Sequence[Column]) -> "Mixture":
        """Able to predict at the texts that are new in `columns`."""
        return Mixture([component.reading(columns) for component in self.components])

    def sample_functions(self, n_samples: int, rng: np.random.Generator) -> Callable:
        return functions.sample_functions(self, n_samples, rng)

    def gradients(self, X: np.ndarray, include_noise: bool) -> tuple[np.ndarray, np.ndarray]:
        return functions.gradients(self, X, include_noise)

    def latent(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.moments(X, np.zeros(len(X)))

    def mean(self, X: np.ndarray) -> np.ndarray:
        if any(type(c.setup.warp) is not Warp for c in self.components):
            return self.moments(X, np.zeros(len(X)))[0]
        mean = np.zeros(len(X))
        for rows in self.chunks(len(X)):
            for c in self.components:
                draws = each_draw(c, X[rows], lambda posterior, Z: (posterior.mean(Z),))[0]
                mean[rows] += c.weight * c.setup.scaling.outputs(draws.mean(axis=0))
        return mean + self.given(X)

    def moments(self, X: np.ndarray, noise: Noise) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = np.empty((2, len(X)))
        for rows, normals in self._predict(X, noise):
            mean[rows], variance[rows] = _pool(normals)
        return mean + self.given(X), variance

    def log_density(self, X: np.ndarray, y: np.ndarray, noise: Noise) -> np.ndarray:
        y, result = y - self.given(X), np.empty(len(X))
        for rows, normals in self._predict(X, noise):
            result[rows] = _pool_density(normals, y[rows])
        return result

    def summary(self, X: np.ndarray, levels: np.ndarray, noise: Noise) -> np.ndarray:
        """Columns of the mean, the standard deviation and each quantile, from one pass."""
        result = np.empty((2 + len(levels), len(X)))
        for rows, normals in self._predict(X, noise):
            mean, variance = _pool(normals)
            result[:, rows] = [mean, np.sqrt(variance), *(_quantile(normals, q) for q in levels)]
        result[np.arange(len(result)) != 1] += self.given(X)
        return result.T

    def covariance(self, X: np.ndarray, noise: Noise) -> tuple[np.ndarray, np.ndarray]:
        backend.check_memory(
            len(X) ** 2, f"A covariance matrix of {len(X):,} rows", "Ask for return_std.", copies=6
        )
        means, weights, total = [], [], np.zeros((len(X), len(X)))
        for c, mean, covariance in self._joints(X, noise):
            warp, variance = c.setup.warp, covariance.diagonal()
            weights.append(c.weight / len(c.draws))
            means.append(warp.mean(mean, variance))
            column = (mean[:, None], variance[:, None])
            total += weights[-1] * warp.covariance(column, (mean, variance), covariance)
        mean = np.array(weights) @ means
        deviations = np.sqrt(weights)[:, None] * (means - mean)
        total += deviations.T @ deviations
        return mean + self.given(X), 0.5 * (total + total.T)

    def sample(
        self, X: np.ndarray, n_samples: int, rng: np.random.Generator, noise: Noise
    ) -> np.ndarray:
        """Joint samples (rows, n_samples), each from one draw."""
        backend.check_memory(
            len(X) * (len(X) + n_samples), f"Sampling {len(X):,} rows", "Ask for fewer.", copies=6
        )
        chosen = self.choose(n_samples, rng)
        samples = rng.standard_normal((len(X), n_samples))
        wanted = np.unique(chosen)
        for draw, (c, mean, covariance) in zip(wanted, self._joints(X, noise, wanted), strict=True):
            floor = backend.FLOOR * c.setup.scaling.y_variance
            factor, _ = backend.cholesky(backend.add_diagonal(covariance, floor).copy)
            values = mean[:, None] + factor @ samples[:, chosen == draw]
            samples[:, chosen == draw] = c.setup.warp.inverse(values)
        return samples + self.given(X)[:, None]

    def choose(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Random draws, numbered through all components."""
        counts = [len(c.draws) for c in self.components]
        weights = np.repeat([c.weight / len(c.draws) for c in self.components], counts)
        return rng.choice(len(weights), size, p=weights / weights.sum())

    def leave_one_out(self, X: np.ndarray, y: np.ndarray) -> LeaveOneOut:
        given = self.given(X)
        normals = self._left_out(y - given)
        mean, variance = _pool(normals)
        return LeaveOneOut(mean + given, variance, _pool_density(normals, y - given))

    def leave_one_out_cdf(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        y = y - self.given(X)
        scores = [
            (n.weight, (n.warp.forward(y) - n.mean) / np.sqrt(n.variance))
            for n in self._left_out(y)
        ]
        return np.sum([(weight * special.ndtr(z)).sum(axis=0) for weight, z in scores], axis=0)

    def _left_out(self, y: np.ndarray) -> list[_Normals]:
        """On the training rows. Draws are reweighted to forget the row that is left out."""
        normals = []
        for c in self.components:
            pairs = [posterior.leave_one_out() for posterior in c.posteriors]
            draws = _normals(
                c, *(np.vstack(parts)[:, : len(y)] for parts in zip(*pairs, strict=True))
            )
            weights = special.softmax(-draws.log_density(y), axis=0)
            normals.append(draws._replace(weight=c.weight * weights))
        return normals

    def given(self, X: np.ndarray) -> np.ndarray:
        return self.components[0].setup.mean.given(X)

    def chunks(self, n_rows: int, width: int = 1) -> list[slice]:
        size = max(1, _CHUNK_ELEMENTS // width // sum(len(c.draws) for c in self.components))
        return [slice(start, start + size) for start in range(0, n_rows, size)]

    def _predict(self, X: np.ndarray, noise: Noise) -> Iterator[tuple[slice, list[_Normals]]]:
        for rows in self.chunks(len(X)):
            normals = []
            for c in self.components:
                both = each_draw(c, X[rows], lambda posterior, Z: posterior.marginals(Z))
                added = c.noise(None if noise is None else noise[rows])
                normals.append(_normals(c, both[0], both[1] + added))
            yield rows, normals

    def _joints(
        self, X: np.ndarray, noise: Noise, wanted: np.ndarray | None = None
    ) -> Iterator[tuple[Component, np.ndarray, np.ndarray]]:
        """Each wanted draw's mean and covariance of the warped target."""
        number = 0
        for c in self.components:
            scaling = c.setup.scaling
            for posterior, variances in zip(c.each_posterior(), c.noise(noise), strict=True):
                if wanted is None or number in wanted:
                    mean, covariance = posterior.joint(scaling.inputs(X))
                    covariance = backend.add_diagonal(covariance, variances)
                    yield c, scaling.outputs(mean), scaling.y_variance * covariance
                number += 1


def _normals(component: Component, mean: np.ndarray, variance: np.ndarray) -> _Normals:
    setup, weight = component.setup, component.weight / len(component.draws)
    scaling = setup.scaling
    return _Normals(setup.warp, weight, scaling.outputs(mean), scaling.y_variance * variance)


def _pool(normals: list[_Normals]) -> tuple[Array, Array]:
    parts = [(n.weight, *n.moments()) for n in normals]
    if len(parts) == len(parts[0][1]) == 1:
        return parts[0][1][0], parts[0][2][0]
    origin = parts[0][1][0]  # summing deviations keeps the digits of a target with a large offset
    mean = origin + sum((weight * (means - origin)).sum(axis=0) for weight, means, _ in parts)
    return mean, sum((w * (v + (means - mean) ** 2)).sum(axis=0) for w, means, v in parts)


def _pool_density(normals: list[_Normals], y: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        terms = np.vstack([n.log_density(y) + np.log(n.weight) for n in normals])
    return np.logaddexp.reduce(terms, axis=0)


def _quantile(normals: list[_Normals], level: float) -> np.ndarray:
    """It lies between the draws' own. SciPy's root finders would take longer than the rest."""
    stds = [np.sqrt(np.maximum(n.variance, np.finfo(float).tiny)) for n in normals]
    pairs = list(zip(normals, stds, strict=True))
    each = np.vstack([n.warp.inverse(n.mean + special.ndtri(level) * std) for n, std in pairs])
    low, high = each.min(axis=0), each.max(axis=0)
    y, rows = 0.5 * (low + high), np.flatnonzero(high > low)
    for _ in range(
        _MAX_ROUNDS
    ):  # of Newton's method, or of bisection where that leaves the bracket
        at, excess, density = y[rows], -level, 0.0
        with np.errstate(all="ignore"):
            for n, std in pairs:
                z = (n.warp.forward(at) - n.mean[:, rows]) / std[:, rows]
                excess += n.weight * special.ndtr(z).sum(axis=0)
                heights = np.exp(n.warp.log_slope(at) - 0.5 * z * z) / std[:, rows]
                density += n.weight * heights.sum(axis=0) / np.sqrt(2 * np.pi)
            newton = at - excess / density
        low[rows], high[rows] = np.where(excess < 0, [at, high[rows]], [low[rows], at])
        inside = (low[rows] <= newton) & (newton <= high[rows])
        y[rows] = np.where(inside, newton, 0.5 * (low[rows] + high[rows]))
        rows = rows[(y[rows] != at) & ~(inside & (abs(excess) < 1e-7 * min(level, 1 - level)))]
        if not len(rows):
            break
    return y
