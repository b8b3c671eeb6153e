"""Rules that turn a likelihood into Gaussian sites."""

from snapgp.sites.iteration import Settled, settle
from snapgp.sites.natural import Natural
from snapgp.sites.observations import Observations
from snapgp.sites.rules import RULES, Condition, Rule, cavities

__all__ = ["RULES", "Condition", "Natural", "Observations", "Rule", "Settled", "cavities", "settle"]
