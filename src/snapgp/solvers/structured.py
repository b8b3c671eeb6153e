"""What the solvers that exploit a kernel's structure share."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from snapgp.means import Mean
from snapgp.solvers.base import Solver
from snapgp.solvers.lowrank import blocks
from snapgp.solvers.single import SinglePosterior

_ANCHORS = 600

AnySolver = TypeVar("AnySolver", bound=Solver)


def bound(solver: AnySolver, **fields: Any) -> AnySolver:
    """A copy with the fields that are not settings filled in."""
    solver = copy.copy(solver)
    vars(solver).update(fields)
    return solver


def row_products(matrices: Sequence[np.ndarray]) -> np.ndarray:
    """The Kronecker product of each row."""
    return reduce(lambda a, b: (a[:, :, None] * b[:, None, :]).reshape(len(a), -1), matrices)


def prior_paths(
    posterior: SinglePosterior,
    mean: Mean,
    n_samples: int,
    anchors: np.ndarray,
    n_features: int,
    rng: np.random.Generator,
) -> Callable[[np.ndarray], np.ndarray]:
    """Samples of the prior, as a function from rows to (rows, n_samples)."""
    anchors = rng.permutation(anchors)[:_ANCHORS]
    features = posterior.kernel.features(posterior.theta, anchors, n_features, rng)
    weights = rng.standard_normal((n_features, n_samples)) / math.sqrt(n_features)
    coefficients = rng.standard_normal((mean.basis(anchors).shape[1], n_samples))

    def paths(X: np.ndarray) -> np.ndarray:
        parts = [features(X[rows]) @ weights for rows in blocks(len(X), n_features)]
        return np.concatenate(parts) + mean.basis(X) @ coefficients

    return paths
