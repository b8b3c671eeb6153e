"""A model on its data, and the mixture of its posteriors over hyperparameter draws."""

from snapgp.gp.mixture import LeaveOneOut, Mixture
from snapgp.gp.model import Evaluation, Model
from snapgp.gp.setup import Component, Setup

__all__ = ["Component", "Evaluation", "LeaveOneOut", "Mixture", "Model", "Setup"]
