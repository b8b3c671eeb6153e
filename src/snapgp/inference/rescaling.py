"""A free Gibbs step for each draw: the common scale of all its variances.

Given the other hyperparameters, the data pin that scale down along a curved ridge, which is where
an approximate posterior goes most wrong. But multiplying a covariance by a number changes the
evidence and the predictions in closed form, so no new factorisation is needed.
"""

import numpy as np

from snapgp.gp import Model
from snapgp.solvers import Posterior, Probe

_GRID = np.linspace(-3.6, 4.4, 17)  # in standard deviations; the tail is longer on the right


def scalable_rows(model: Model, probe: Probe) -> float:
    """The degrees of freedom that scale with the variances, or 0 if more than the mean does not."""
    if not (model.gaussian and model.solver.batches):
        return 0.0
    rows, noise = float(probe.complexity @ model.space.scales), model.likelihood.variance
    free_noise = noise is None or not np.any(noise)
    return rows if free_noise and rows > max(len(model.y) - 1.3, 5) else 0.0


def redraw_scales(
    model: Model,
    theta: np.ndarray,
    posteriors: list[Posterior],
    rows: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """For each draw, a shift of its log standard deviations, and its gain in log posterior."""
    space = model.space
    squares = np.hstack([posterior.misfit for posterior in posteriors])[:, None]
    prior_precision = space.precision * space.scales
    precision = 2 * rows + prior_precision.sum()
    pull = ((space.center - theta) @ prior_precision)[:, None]
    shifts = (rows * np.log(squares / rows) + pull) / precision + _GRID * precision**-0.5
    shifts += rng.uniform(-0.25, 0.25, (len(theta), 1)) * precision**-0.5
    shifts = np.concatenate([np.zeros_like(squares), shifts], axis=1)
    values = space.log_prior(theta[:, None] + shifts[..., None] * space.scales).value
    values -= rows * shifts + 0.5 * squares * np.exp(-2 * shifts)
    chosen = 1 + (values[:, 1:] + rng.gumbel(size=(len(theta), len(_GRID)))).argmax(axis=1)
    draws = np.arange(len(theta))
    return shifts[draws, chosen], values[draws, chosen] - values[:, 0]
