"""Rows whose values the other rows make wildly unlikely."""

import numpy as np
from scipy import special

from snapgp import backend
from snapgp.gp import LatentMixture, Mixture, Setup
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.fitting import fit_setup
from snapgp.inference.options import Options
from snapgp.kernels import Matern52
from snapgp.likelihoods import Heteroscedastic, StudentT
from snapgp.tables import Sample, Schema

_MIN_ROWS, _MAX_REFIT_ROWS = 10, 2000
_RESOLUTION = 0.02  # of y's spread: an error smaller than this is never wild


def find_outliers(
    mixture: Mixture | LatentMixture, sample: Sample, copies: np.ndarray | None, schema: Schema
) -> list[int]:
    """A wild row drags a Gaussian fit and its neighbours along, so a Student-t fit has the say."""
    rows, first = sample.distinct(copies), mixture.components[0]
    robust = isinstance(first.setup.likelihood, StudentT | Heteroscedastic)
    if len(rows.y) < _MIN_ROWS or not (robust or first.model.gaussian):
        return []
    with backend.blas_threads(len(rows.y)):
        if robust:
            wild = _wild(mixture, rows)
        else:
            mean, variance = (
                part[: len(rows.y)] for part in next(first.each_posterior()).leave_one_out()
            )
            scores = (first.model.y[: len(rows.y)] - mean) / np.sqrt(variance)
            wild = suspects(scores) & (abs(scores) * np.sqrt(variance) > _RESOLUTION)
            if rows.noise_variance is not None or len(rows.y) > _MAX_REFIT_ROWS:
                wild &= abs(scores) > _limit(len(rows.y))
            elif wild.any():
                wild = under_student(first.setup, rows, schema)
    if copies is not None:
        wild = wild[np.unique_inverse(copies).inverse_indices]
    return sample.rows[wild].tolist()


def suspects(scores: np.ndarray) -> np.ndarray:
    """Among standardised residuals, judged by their median size, which wild ones cannot inflate."""
    return abs(scores) > _limit(len(scores)) * np.median(abs(scores)) / 0.6745


def under_student(setup: Setup, sample: Sample, schema: Schema) -> np.ndarray:
    y = setup.warp.forward(sample.y - setup.mean.given(sample.X))
    rows, options = Sample(sample.X, y, None, sample.rows), Options("matern52", "map", StudentT())
    robust = options.setup(Matern52(), rows, schema)
    return _wild(LatentMixture([fit_setup(robust, rows, schema, options, Diagnostics())]), rows)


def _wild(mixture: Mixture | LatentMixture, rows: Sample) -> np.ndarray:
    mean, variance, _ = mixture.leave_one_out(rows.X, rows.y)
    least = _RESOLUTION * mixture.components[0].setup.scaling.y_scale
    return abs(rows.y - mean) > np.maximum(_limit(len(rows.y)) * np.sqrt(variance), least)


def _limit(n_rows: int) -> float:
    """In standard deviations: Gaussian noise passes it in at most one data set of 500."""
    return max(4.5, -special.ndtri(0.001 / n_rows))
