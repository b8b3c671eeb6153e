"""Quasi-Newton ascent in the unit box from several starts at once.

Each start keeps its own curvature and step length, while all share each call of the function.
"""

from collections.abc import Callable

import numpy as np

_MAX_CALLS = 16
_TOLERANCE = 0.02  # a promised gain below this ends a start


def ascend(
    function: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    x: np.ndarray,
    scales: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The points reached and their values. `scales` are typical distances, and 0 holds a column."""
    x, (value, gradient) = x.copy(), function(x)
    lengths = np.sqrt(((gradient * scales) ** 2).sum(axis=1)) + 1e-12
    inverse = np.diag(scales**2) * (np.minimum(0.1 / lengths, 0.3))[:, None, None]
    stride, untuned = np.ones(len(x)), np.ones(len(x), dtype=bool)
    for calls_left in reversed(range(_MAX_CALLS)):
        free = ~(((x <= 0) & (gradient < 0)) | ((x >= 1) & (gradient > 0)))
        step = stride[:, None] * free * (inverse @ (free * gradient)[..., None])[..., 0]
        promised = np.vecdot(step, gradient)
        hopeful = value + calls_left * promised >= value.max()
        active = np.flatnonzero((promised > _TOLERANCE) & (hopeful | untuned))
        if not len(active):
            break
        trial = x[active] + step[active]
        trial = np.where(scales > 0, np.clip(trial, 0, 1), trial)
        trial_value, trial_gradient = function(trial)
        better = trial_value > value[active]
        stride[active] = np.where(better, 1.0, 0.25 * stride[active])
        moved = active[better]
        s, y = trial[better] - x[moved], (gradient[moved] - trial_gradient[better]) * free[moved]
        inverse[moved] = _update(inverse[moved], s, y, untuned[moved])
        x[moved], value[moved], gradient[moved] = (
            trial[better],
            trial_value[better],
            trial_gradient[better],
        )
        untuned[moved] = False
    return x, value


def _update(inverse: np.ndarray, s: np.ndarray, y: np.ndarray, first: np.ndarray) -> np.ndarray:
    """BFGS. Where the function curves upwards instead, steps just grow."""
    curvature, pushed = np.vecdot(s, y), (inverse @ y[..., None])[..., 0]
    concave, size = curvature > 1e-14, np.vecdot(y, pushed) + 1e-300
    ratio = np.clip(curvature / size, 1e-3, 4.0)
    scale = np.where(concave, np.where(first, ratio, np.maximum(ratio, 1.0) ** 0.5), 3.0)
    pushed, rho = scale[:, None] * pushed, concave / np.maximum(curvature, 1e-14)
    left = rho[:, None] * (0.5 * (1 + rho * scale * size)[:, None] * s - pushed)
    change = left[:, :, None] * s[:, None, :]
    return scale[:, None, None] * inverse + change + change.mT
