"""Small data sets and plain, loop-written references that tests share."""

import numpy as np


def line(n):
    return np.linspace(0, 1, n)[:, None]


GRID = line(201)


def wave(X):
    return np.sin(6 * X[:, 0])


def base(rng):
    X = rng.random((40, 1))
    return X, wave(X) + 0.1 * rng.standard_normal(40)


def rmse(prediction, truth):
    return np.sqrt(np.mean((prediction - truth) ** 2))


def noise_sd(gp):
    return gp.hyperparameters_.mode["noise_variance"] ** 0.5


def latent(gp, X):
    return gp.predict(X, return_std=True, include_noise=False)


def central_differences(function, x, step=1e-5):
    """The Jacobian, with the axis of `x` last."""
    columns = [(function(x + h) - function(x - h)) / (2 * step) for h in step * np.eye(x.shape[-1])]
    return np.stack(columns, axis=-1)


def model_of(X, y, kernel="matern52", **options):
    from snapgp.inference.options import Options
    from snapgp.kernels.binding import as_kernel
    from snapgp.tables import Schema, samples_of

    schema, X = Schema.learn(X)
    (sample,) = samples_of(schema, X, y)
    return Options(**options).setup(as_kernel(kernel), sample, schema).model(sample, schema.columns)
