"""Other starts, for a fit whose residuals say that it read signal as noise."""

import math
from collections.abc import Iterator

import numpy as np

from snapgp import backend
from snapgp.gp import Model
from snapgp.parameters import Role
from snapgp.solvers import Probe

_SIGNIFICANT = 3.3  # standard errors of a correlation
_MOSTLY_NOISE = 0.3  # the leave-one-out error as a share of the variance of y
_COMPARISONS = 2**27


def other_starts(model: Model, probe: Probe) -> Iterator[np.ndarray]:
    """Under a good fit, neighbours' leave-one-out residuals are not positively correlated."""
    X, y, space = model.X, model.y, model.space
    n_rows = len(y)
    if n_rows < 12 or not (model.direct and model.gaussian):
        return
    scores = probe.alpha / np.sqrt(probe.precisions)
    threshold = max(_SIGNIFICANT / math.sqrt(n_rows), 0.2) * (scores @ scores)

    order = X.argsort(axis=0)
    in_order = scores[order]
    products = in_order[1:] * in_order[:-1]
    if np.add.reduce(products).max() > threshold:
        gaps = np.diff(np.take_along_axis(X, order, axis=0), axis=0)
        correlations = (products * (gaps > 0)).sum(axis=0)  # tied rows are in no real order
        column = correlations.argmax()
        if correlations[column] > threshold:
            short = math.log(5 * np.median(gaps[gaps[:, column] > 0, column]))
            yield np.where(space.lengthscales_of(model.columns[column]), short, space.start)

    residuals = probe.alpha / probe.precisions
    unexplained = residuals @ residuals
    if X.shape[1] == 1 or unexplained < _MOSTLY_NOISE * (y @ y):
        return
    lengthscales = space.roles == Role.LENGTHSCALE.value
    rows, nearest, distances = _neighbours(X)
    agreement = scores[rows] @ scores[nearest] * (n_rows / len(rows))
    if agreement > 1.4 * threshold:  # pairs often count twice
        spacing = math.sqrt(np.mean(distances)) + 1e-6
        yield np.where(lengthscales, math.log(3 * spacing), space.start)
    if _plane_error(X, y) < 0.25 * unexplained:  # the signal is in small differences of columns
        noise = space.roles == Role.NOISE.value
        yield space.start + 1.5 * lengthscales + np.where(noise, -2.0, 3.0 * space.scales)


def _neighbours(X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some of the rows, the nearest other row to each, and the squared distance to it."""
    count = min(max(_COMPARISONS // len(X), 200), 1000)
    rows, nearest, least = np.arange(0, len(X), -(-len(X) // count)), [], []
    for own in np.array_split(rows, min(1 + len(rows) * len(X) // 2**22, len(rows))):
        distances = backend.squared_distances(X[own], X)
        distances[np.arange(len(own)), own] = np.inf
        nearest.append(distances.argmin(axis=1))
        least.append(distances.min(axis=1))
    return rows, np.concatenate(nearest), np.concatenate(least)


def _plane_error(X: np.ndarray, y: np.ndarray) -> float:
    """The generalised cross-validation estimate of a least-squares plane's squared error."""
    n_rows, width = X.shape
    if n_rows < width + 6:
        return math.inf
    X, y = X - X.mean(axis=0), y - y.mean()
    gram = X.T @ X
    residuals = y - X @ backend.solve(
        backend.add_diagonal(gram, 1e-12 * gram.trace() + 1e-30), y @ X
    )
    return residuals @ residuals * (n_rows / (n_rows - width - 1)) ** 2
