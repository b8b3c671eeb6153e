"""Predictions through a non-Gaussian likelihood, averaged over the draws of one component."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from snapgp import backend
from snapgp.gp import functions
from snapgp.gp.mixture import LeaveOneOut, Noise
from snapgp.gp.setup import Component
from snapgp.kernels.binding import bind_to_table
from snapgp.likelihoods import Likelihood, quadrature
from snapgp.parameters import Data
from snapgp.sites import cavities
from snapgp.tables import Column, Sample

_CHUNK_ELEMENTS = 2**14  # draws x latent functions x rows, each of which gets dozens of nodes
_QUANTILE_SAMPLES = 8192
_HERMITE_TERMS = 16


@dataclass(frozen=True)
class LatentMixture:
    """As `Mixture`. Without noise, predictions are of E[y | f], such as the rate of counts."""

    components: Sequence[Component]
    per_row: np.ndarray | None = None  # of the rows to predict at

    @cached_property
    def likelihood(self) -> Any:
        """With each draw's hyperparameters, as (draws, 1, 1)."""
        model: Any = self._component.model
        bound = model.observed.likelihood
        bound = bound.values if self._component.setup.monotonic else bound
        values = model.space.to_user(self._component.draws)
        own = {p.name: values[p.name][:, None, None] for p in model.likelihood_parameters()}
        return bound.at(own).given(self.per_row)

    def with_rows(self, per_row: np.ndarray | None) -> "LatentMixture":
        return self if per_row is None else replace(self, per_row=per_row)

    def reading(self, columns: Sequence[Column]) -> "LatentMixture":
        c = self._component
        kernel = bind_to_table(c.setup.kernel, Data(c.model.X, c.model.y, c.setup.scaling, columns))
        posteriors = [
            p._replace(functions=[f.with_kernel(kernel) for f in p.functions]) for p in self._draws
        ]
        return replace(self, components=[c._replace(posteriors=posteriors)])

    def check(self, sample: Sample) -> None:
        self._of_draws(np.zeros(1, dtype=int)).check(sample)

    def latent(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of the latent function, or (rows, functions) of several."""
        mean, variance = self._over(X, lambda _, __, m, v: (m.mean(0), v.mean(0) + m.var(0)))
        return (mean[0], variance[0]) if len(mean) == 1 else (mean.T, variance.T)

    def probabilities(self, X: np.ndarray, normals: tuple | None = None) -> np.ndarray:
        """Of each class, as (classes, rows)."""
        return self._over(
            X, lambda _, model, m, v: [model.probabilities(m, v).mean(axis=0)], normals
        )[0]

    def mean(self, X: np.ndarray) -> np.ndarray:
        return self.moments(X, np.zeros(len(X)))[0]

    def moments(self, X: np.ndarray, noise: Noise) -> tuple[np.ndarray, np.ndarray]:
        def pooled(rows: slice, likelihood: Likelihood, *normal: np.ndarray) -> tuple:
            mean, variance, own = (part[:, 0] for part in likelihood.predict(*normal))
            added = own if noise is None else noise[rows]
            return mean.mean(axis=0), (variance + added).mean(axis=0) + mean.var(axis=0)

        return self._over(X, pooled)

    def log_density(self, X: np.ndarray, y: np.ndarray, noise: Noise) -> np.ndarray:
        if noise is not None:
            raise ValueError("With this likelihood, a density needs the model's own noise.")

        def pooled(rows: slice, likelihood: Likelihood, *normal: np.ndarray) -> list:
            each = likelihood.tilted(y[rows], *normal).value[:, 0]
            return [np.logaddexp.reduce(each) - math.log(len(each))]

        return self._over(X, pooled)[0]

    def summary(self, X: np.ndarray, levels: np.ndarray, noise: Noise) -> np.ndarray:
        """Quantiles are of samples. Every row gets the same random numbers, so bands are smooth."""
        n_draws, width = len(self._draws), len(self._draws[0].functions)
        count = 2 * math.ceil(_QUANTILE_SAMPLES / n_draws / 2)
        z = quadrature.lattice(count * n_draws, width).reshape(count, n_draws, width, 1)

        def each_row(
            rows: slice, likelihood: Likelihood, mean: np.ndarray, variance: np.ndarray
        ) -> list:
            found = []
            for i in range(mean.shape[-1]):
                f = mean[..., i, None] + np.sqrt(variance[..., i, None]) * z
                own = None if noise is None else noise[rows][i]
                y = _observe(likelihood.take([i]), f, own, np.random.default_rng(0))
                found.append(np.quantile(y, levels, method="inverted_cdf"))
            return [np.transpose(found)]

        mean, variance = self.moments(X, noise)
        return np.c_[mean, np.sqrt(variance), self._over(X, each_row)[0].T]

    def covariance(self, X: np.ndarray, noise: Noise) -> tuple[np.ndarray, np.ndarray]:
        """By Mehler's expansion of E[y | f] in Hermite polynomials."""
        what = f"A covariance matrix of {len(X):,} rows"
        backend.check_memory(len(X) ** 2, what, "Ask for return_std.", copies=8)
        mean, variance = self._normals(X)
        z, weights = quadrature.hermite(mean.ndim)
        values = self.likelihood.moments(mean + np.sqrt(variance) * z)[0][:, :, 0]
        orders = np.arange(1, 2 if self.likelihood.additive else _HERMITE_TERMS + 1)[:, None]
        basis = special.eval_hermitenorm(orders, z.ravel()) / np.sqrt(special.factorial(orders))
        terms = np.einsum("kq,qdn->dkn", basis * weights.ravel(), values - values.mean(axis=0))
        means = self.likelihood.predict(mean, variance)[0][:, 0]
        deviations = means - means.mean(axis=0)
        total = deviations.T @ deviations
        for draw, coefficients in zip(self._draws, terms, strict=True):
            _, joint = draw.functions[0].joint(self._inputs(X))
            std = np.sqrt(np.maximum(joint.diagonal(), 1e-300))
            correlation, power = np.clip(joint / std / std[:, None], -1, 1), 1.0
            for coefficient in coefficients:
                power = power * correlation
                total += np.outer(coefficient, coefficient) * power
        pooled_mean, pooled_variance = self.moments(X, noise)
        total = (total + total.T) / (2 * len(self._draws))
        return pooled_mean, backend.with_diagonal(total, pooled_variance)

    def sample(
        self, X: np.ndarray, n_samples: int, rng: np.random.Generator, noise: Noise
    ) -> np.ndarray:
        size = len(X) * (len(X) + n_samples)
        backend.check_memory(size, f"Sampling {len(X):,} rows", "Ask for fewer.", copies=6)
        chosen = rng.integers(len(self._draws), size=n_samples)
        f = rng.standard_normal((n_samples, len(self._draws[0].functions), len(X)))
        for draw in np.unique(chosen):
            for k, function in enumerate(self._draws[draw].functions):
                mean, joint = function.joint(self._inputs(X))
                factor, _ = backend.cholesky(backend.add_diagonal(joint, backend.FLOOR).copy)
                f[chosen == draw, k] = mean + f[chosen == draw, k] @ factor.T
        return _observe(self._of_draws(chosen), self._outputs(X, f), noise, rng)[:, 0].T

    def sample_functions(self, n_samples: int, rng: np.random.Generator) -> functions.Function:
        c, chosen = self._component, rng.integers(len(self._draws), size=n_samples)
        paths = {
            draw: functions.paths(c, self._draws[draw].functions[0], (chosen == draw).sum(), rng)
            for draw in np.unique(chosen)
        }
        likelihood = self._of_draws(chosen)

        def function(X: np.ndarray) -> np.ndarray:
            f = np.zeros((n_samples, len(self._draws[0].functions), len(X)))
            for draw, path in paths.items():
                f[chosen == draw, 0] = path(X).T
            return likelihood.moments(self._outputs(X, f))[0][:, 0].T

        return function

    def gradients(self, X: np.ndarray, include_noise: bool) -> tuple[np.ndarray, np.ndarray]:
        noise = None if include_noise else np.zeros(len(X))
        steps = 1e-4 * self._component.setup.scaling.x_scale
        rises = [
            np.subtract(self.moments(X + h, noise), self.moments(X - h, noise))
            for h in np.diag(steps)
        ]
        mean, variance = np.stack(rises, axis=-1) / (2 * steps)
        return mean, variance

    def cavities(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The latent values at the training rows, each without its own observation."""
        pairs = [cavities(draw.sites, draw.functions) for draw in self._draws]
        mean, variance = np.stack(pairs, axis=1)[..., : len(X)]
        return self._outputs(X, mean), variance * self._units[1] ** 2

    def leave_one_out(self, X: np.ndarray, y: np.ndarray) -> LeaveOneOut:
        """Draws are reweighted to forget the row that is left out."""

        def pooled(rows: slice, likelihood: Likelihood, *normal: np.ndarray) -> tuple:
            densities = likelihood.tilted(y[rows], *normal).value[:, 0]
            total, weights = quadrature.normalised(-densities)
            mean, variance, noise = (part[:, 0] for part in likelihood.predict(*normal))
            average = mean[0] + (weights * (mean - mean[0])).sum(axis=0)
            spread = (weights * (variance + noise + (mean - average) ** 2)).sum(axis=0)
            return average, spread, math.log(len(mean)) - total

        return LeaveOneOut(*self._over(X, pooled, self.cavities(X)))

    def leave_one_out_cdf(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        """From samples; the middle of the step, for counts."""
        rng, count = np.random.default_rng(0), math.ceil(1024 / len(self._draws))

        def pooled(
            rows: slice, likelihood: Likelihood, mean: np.ndarray, variance: np.ndarray
        ) -> list:
            weights = quadrature.normalised(-likelihood.tilted(y[rows], mean, variance).value)[1]
            f = mean + np.sqrt(variance) * rng.standard_normal((count, *mean.shape))
            below = 0.5 + 0.5 * np.sign(y[rows] - likelihood.sample(f, rng)).mean(axis=0)
            return [(weights * below).sum(axis=(0, 1))]

        return self._over(X, pooled, self.cavities(X))[0]

    def leave_one_out_probabilities(self, X: np.ndarray) -> np.ndarray:
        return self.probabilities(X, self.cavities(X))

    def _over(self, X: np.ndarray, summarise: Callable, normals: tuple | None = None) -> Any:
        """`summarise(rows, likelihood, mean, variance)` on each chunk of rows, joined."""
        parts = []
        for rows in self._chunks(len(X)):
            normal = self._normals(X[rows]) if normals is None else (n[..., rows] for n in normals)
            parts.append(summarise(rows, self.likelihood.take(rows), *normal))
        return tuple(np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))

    def _chunks(self, n_rows: int) -> Iterator[slice]:
        size = min(max(_CHUNK_ELEMENTS // len(self._draws) // len(self._units[0]), 64), 512)
        size = 2**15 if self._component.model.solver.streams and len(self._draws) < 3 else size
        return (slice(start, start + size) for start in range(0, n_rows, size))

    def _normals(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the latent values, as (draws, functions, rows) in the user's units."""
        Z = self._inputs(X)
        mean, variance = np.stack([draw.marginals(Z) for draw in self._draws], axis=1)
        return self._outputs(X, mean), np.maximum(variance, 1e-14) * self._units[1] ** 2

    def _inputs(self, X: np.ndarray) -> np.ndarray:
        return self._component.setup.scaling.inputs(X)

    def _outputs(self, X: np.ndarray, f: np.ndarray) -> np.ndarray:
        f = self._units[0] + self._units[1] * f
        f[..., 0, :] += self._component.setup.mean.given(X)
        return f

    def _of_draws(self, chosen: np.ndarray) -> Likelihood:
        own = self._component.model.likelihood_parameters()  # type: ignore[attr-defined]
        return self.likelihood.at({p.name: getattr(self.likelihood, p.name)[chosen] for p in own})

    @property
    def _units(self) -> tuple[np.ndarray, np.ndarray]:
        return self.likelihood.units(self._component.setup.scaling)

    @property
    def _component(self) -> Component:
        return self.components[0]

    @property
    def _draws(self) -> list[Any]:
        return self._component.posteriors


def _observe(likelihood: Likelihood, f: np.ndarray, noise: Any, rng: np.random.Generator) -> Any:
    if noise is None:
        return likelihood.sample(f, rng)
    mean = likelihood.moments(f)[0]
    return mean + np.sqrt(noise) * rng.standard_normal(mean.shape)
