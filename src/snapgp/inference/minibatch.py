"""Minibatch SVGP: stochastic natural gradients on the whitened values at the inducing points."""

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
    natural parameters are a running average, in which a batch counts by how late it comes.
    """
    full, n_rows = model.space.expand(theta), len(model.y)
    observed, order = model.observed_at(full), np.random.default_rng(0).permutation(n_rows)
    maps = {
        f.entries.start: Features.of(f.kernel, model.mean, full[f.entries], Z)
        for f in model.latents
    }
    first = max(_FIRST_ROWS, size)
    sites, naturals = np.empty((2, len(model.latents), n_rows)), np.zeros(0)
    with backend.progress("Minibatches") as report:
        seen = 0
        for rows in np.split(order, range(first, n_rows, size)):
            report(f"{seen:,} of {n_rows:,} rows")
            X = model.X[rows]
            distinct = {start: features(X) for start, features in maps.items()}
            each = [(maps[f.entries.start], distinct[f.entries.start]) for f in model.latents]
            if not seen:
                batch = model.take(rows).evaluate(theta).posterior.sites  # type: ignore[attr-defined]
            else:
                moments = []
                for (features, values), natural in zip(each, naturals, strict=True):
                    q = collapse(Statistics(natural[:-1], natural[-1], 0.0, 0.0))[0]
                    mean, variance = q.marginals(values)
                    moments.append((mean, variance + features.remainder(X, values)))
                mean, variance = np.stack(moments, axis=1)
                batch = Natural.pulling(
                    mean, *observed.take(rows).average("expected", mean, variance)[1:]
                )
            sites[:, :, rows] = batch
            sums = [
                Statistics.of(values, *own[:2])
                for (_, values), own in zip(each, batch.each(), strict=True)
            ]
            target = n_rows / len(rows) * np.array([np.vstack(part[:2]) for part in sums])
            step = 1.0 - (seen / (seen := seen + len(rows))) ** 2
            naturals = target if step == 1 else naturals + step * (target - naturals)
    return Natural(*sites)
