"""The priors that `priors=` takes."""

from snapgp.parameters.priors import (
    Gamma,
    HalfCauchy,
    HalfNormal,
    InverseGamma,
    LogNormal,
    Prior,
    SmoothedBox,
)

__all__ = ["Gamma", "HalfCauchy", "HalfNormal", "InverseGamma", "LogNormal", "Prior", "SmoothedBox"]
