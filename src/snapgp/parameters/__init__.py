"""Hyperparameters as one flat vector, and the scaling between the user's units and the model's."""

from snapgp.parameters.parameter import Parameter, Role
from snapgp.parameters.priors import Prior
from snapgp.parameters.scaling import Data, Scaling
from snapgp.parameters.space import LogPrior, Space
from snapgp.parameters.warps import SoftLog, Warp

__all__ = ["Data", "LogPrior", "Parameter", "Prior", "Role", "Scaling", "SoftLog", "Space", "Warp"]
