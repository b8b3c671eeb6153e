"""Training tasks of the published networks: their authors' own, and broader ones."""

import numpy as np

from snapgp import backend
from snapgp.evaluation.tasks import draw, theta_at
from snapgp.networks.hierarchical import MAX_ROWS, Batch
from snapgp.networks.published import INPUT_SD, N_COMPONENTS, NOISE_VARIANCE, Preset
from snapgp.training import synthetic

MEAN_ROWS, MAX_COLUMNS = 30, 15


def published_tasks(rng: np.random.Generator, preset: Preset, size: int) -> Batch:
    n_rows = _neighbours(rng, rng.poisson(MEAN_ROWS, (8, size)))
    n_columns = _neighbours(rng, rng.integers(2, MAX_COLUMNS + 1, (3, size)))
    return tasks_of(rng, preset, n_rows, rng.permutation(n_columns))


def tasks_of(
    rng: np.random.Generator, preset: Preset, n_rows: np.ndarray, n_columns: np.ndarray
) -> Batch:
    """Draws from the preset's own kernel, with the hyperparameters distributed as published."""
    rows, columns = (np.arange(counts.max()) < counts[:, None] for counts in (n_rows, n_columns))
    size, width = columns.shape
    X = rng.uniform(-1, 1, (*rows.shape, width)) * columns[:, None]
    theta, causes = theta_at(rng.random((size, width + 1))), X
    if preset.spectral:
        shape = (size, width * N_COMPONENTS)
        weight = rng.exponential(size=shape)  # Dirichlet, once the kernel has normalised them
        lengthscale = synthetic.log_uniform(rng, 0.05, 1.5, shape)
        theta = backend.join([np.log(weight), np.log(lengthscale), 0 * weight, theta[:, -1:]])
        causes = X * (rng.random((size, 1, width)) > 0.25)
    return Batch(X, draw(rng, preset.kernel(), theta, causes), rows, columns)


def broad_tasks(rng: np.random.Generator, preset: Preset, size: int) -> Batch:
    """More rows, with awkward inputs and targets, in the units that real data is given in.

    They hold as many values as `size` published tasks do.
    """
    n_rows = int(synthetic.log_uniform(rng, 12, MAX_ROWS + 1))
    width = int(rng.integers(1, MAX_COLUMNS + 1))
    size = max(2, min(2 * size, size * 8 * MEAN_ROWS // (n_rows * max(width, 4))))
    X, causes = synthetic.inputs(rng, (size, n_rows, width))
    if preset.spectral:  # its shortest components can stand in for more noise than the model has
        noise = synthetic.noise(rng, X)
    else:
        variance = NOISE_VARIANCE * synthetic.log_uniform(rng, 0.01, 1.0, (size, 1))
        noise = np.sqrt(variance) * rng.standard_normal((size, n_rows))
    y = synthetic.standardise(synthetic.targets(rng, causes) + noise)
    columns = np.ptp(X, axis=1) > 0
    columns[:, 0] |= ~columns.any(axis=1)
    return Batch.full(INPUT_SD * synthetic.standardise(X), y)._replace(columns=columns)


def _neighbours(rng: np.random.Generator, draws: np.ndarray) -> np.ndarray:
    """A row's worth of similar `draws`: the same distribution, but little to pad."""
    return rng.choice(np.sort(draws, axis=None).reshape(draws.shape))
