"""Minibatch SVGP: stochastic natural gradients on the whitened values at the inducing points."""

from typing import Any

import numpy as np

from snapgp import backend
from snapgp.gp import LatentModel
from snapgp.sites import Natural
from snapgp.solvers.inducing.projection import Features
from snapgp.solvers.lowrank import Statistics, collapse

_FIRST_ROWS = 2000


def stochastic_sites(model: LatentModel, theta: np.ndarray, Z: np.ndarray, size: int) -> Natural:
    """Each row's site, as one pass over shuffled batches of `size` rows leaves it.

    The first rows are settled together, so that no step starts far from the answer. After them the
    natural parameters of q(u) are a running average, in which a batch counts by how late it comes.
    """
    full, n_rows = model.space.expand(theta), len(model.y)
    observed, order = model.observed_at(full), np.random.default_rng(0).permutation(n_rows)
    maps = [Features.of(f.kernel, model.mean, full[f.entries], Z) for f in model.latents]
    first, *batches = np.split(order, range(max(_FIRST_ROWS, size), n_rows, size))
    sites = np.empty((2, len(maps), n_rows))

    def target(rows: np.ndarray, features: list[np.ndarray]) -> np.ndarray:
        """The natural parameters if all the rows were like these."""
        pairs = zip(features, Natural(*sites[:, :, rows]).each(), strict=True)
        sums = [Statistics.of(own, site.values, site.variances) for own, site in pairs]
        return n_rows / len(rows) * np.array([np.vstack([s.gram, s.pull]) for s in sums])

    settled: Any = model.take(first).evaluate(theta).posterior
    sites[:, :, first] = settled.sites
    naturals, seen = target(first, [phi(model.X[first]) for phi in maps]), len(first)
    with backend.progress("Minibatches") as report:
        for rows in batches:
            report(f"{seen:,} of {n_rows:,} rows")
            parts = [_marginals(*pair, model.X[rows]) for pair in zip(maps, naturals, strict=True)]
            features, mean, variance = zip(*parts, strict=True)
            terms = observed.take(rows).average("expected", np.array(mean), np.array(variance))
            sites[:, :, rows] = Natural.pulling(np.array(mean), *terms[1:])
            seen += len(rows)
            naturals += (1 - (1 - len(rows) / seen) ** 2) * (
                target(rows, list(features)) - naturals
            )
    return Natural(*sites)


def _marginals(phi: Features, natural: np.ndarray, X: np.ndarray) -> tuple[np.ndarray, ...]:
    """The features of `X`, and the function's mean and variance there."""
    features, weights = phi(X), collapse(Statistics(natural[:-1], natural[-1], 0.0, 0.0))[0]
    mean, variance = weights.marginals(features)
    return features, mean, variance + phi.remainder(X, features)
