"""Figures of fitted models and of searches.

Each draws on `ax`, or else on pyplot's current axes, and returns them. `target` names y.
"""

from snapgp.plots.checks import calibration, fit, residuals
from snapgp.plots.curves import effect, effects
from snapgp.plots.posteriors import hyperparameters
from snapgp.plots.search import convergence

__all__ = ["calibration", "convergence", "effect", "effects", "fit", "hyperparameters", "residuals"]
