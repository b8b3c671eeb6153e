"""Which warp of the target is worth trying."""

import numpy as np

from snapgp.means import Given
from snapgp.parameters import SoftLog, Warp
from snapgp.selection.structures import Search

_SKEWED = 0.5
_WIDE = 3.0  # a positive target with a smaller ratio of largest to smallest is nearly its own log


def promising_warp(search: Search) -> Warp | None:
    """None if the user has said anything in the units of y that a warp would change."""
    options, y = search.options, search.sample.y
    known_noise = options.noise_variance or search.sample.noise_variance is not None
    mean = search.candidates[0].setup.mean
    if not search.candidates[0].model.gaussian:
        return None
    if known_noise or options.priors or isinstance(mean, Given) or not mean.centers_y:
        return None
    low, high, std = y.min(), y.max(), y.std()
    if low > 0 and high > _WIDE * low:
        return SoftLog(0.0, float(max(low, np.quantile(y, 0.1) / 2)))
    skew = np.mean(((y - y.mean()) / std) ** 3)
    return (
        SoftLog(float(low if skew > 0 else high), float(0.3 * std)) if abs(skew) > _SKEWED else None
    )
