"""Monotonicity, as observed signs of derivatives at many points.

The signs count in the evidence. Leaving them out would let the function turn between the points.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from snapgp.gp.latent import LatentModel
from snapgp.likelihoods.monotone import SOFTNESS, WithSigns
from snapgp.parameters import Data
from snapgp.sites import Observations
from snapgp.solvers import Stencil

_LINE_POINTS, _BOX_POINTS = 40, 96  # for each column


def constrained(model: LatentModel, monotonic: Mapping[str | int, int], data: Data) -> LatentModel:
    likelihood, y, offset, scale = model.observed
    if len(model.latents) > 1:
        raise ValueError(f"monotonic= cannot be used with {type(likelihood).__name__}.")
    columns = [_column(name, sign, data) for name, sign in monotonic.items()]
    points = _points(data)
    at, along = np.tile(points, (len(columns), 1)), np.repeat(columns, len(points))
    signs = np.repeat(np.array(list(monotonic.values()), dtype=float), len(points))
    stencil, X = Stencil.of(model.X, at, along)
    units = np.c_[offset, [0 * signs]], np.c_[scale, [abs(signs) / SOFTNESS]]
    observed = Observations(WithSigns(likelihood, len(y)), np.r_[y, signs], *units)
    return replace(model, X=X, y=np.r_[model.y, signs], stencil=stencil, observed=observed)


def _column(name: str | int, sign: int, data: Data) -> int:
    names = [column.name for column in data.columns]
    if name not in (names if isinstance(name, str) else range(len(names))):
        raise ValueError(f"monotonic names column {name!r}, but X has {names}.")
    index = names.index(name) if isinstance(name, str) else name
    if sign not in (1, -1) or data.columns[index].kind == "category":
        raise ValueError(f"monotonic needs a numeric column and 1 or -1, not {name!r}: {sign!r}.")
    return index


def _points(data: Data) -> np.ndarray:
    """In and just around the training box. It is mostly empty, so up to half are training rows."""
    X = data.X
    low, span = X.min(axis=0), np.ptp(X, axis=0)
    if X.shape[1] == 1:
        return low + span * np.linspace(-0.1, 1.1, _LINE_POINTS)[:, None]
    from scipy.stats import qmc

    spread = low + span * (1.2 * qmc.Halton(len(low), rng=0).random(_BOX_POINTS) - 0.1)
    rows = X[np.resize(np.random.default_rng(0).permutation(len(X)), _BOX_POINTS)]
    labels = np.array([column.kind == "category" for column in data.columns])
    seen = np.arange(_BOX_POINTS)[:, None] < min(len(X), _BOX_POINTS / 2)
    return np.where(labels | seen, rows, spread)
