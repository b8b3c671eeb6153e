"""Units and default priors of the hyperparameters that many kernels share."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from snapgp.kernels.spectrum import spectral_peaks
from snapgp.parameters import Data, Parameter, Role


def per_column(
    name: str, role: Role, data: Data, center: Any, spread: Any, **rest: Any
) -> Parameter:
    """One entry for each column. A constant column says nothing of its entry, which is held."""
    size, held = len(data.columns), data.scaling.constant
    return Parameter(name, role, center, spread, size, held=held, columns=data.columns, **rest)


def log_diameter(data: Data) -> float:
    """Distances grow with the root of the number of columns that vary."""
    return 0.5 * math.log(max(1, len(data.columns) - int(np.count_nonzero(data.scaling.constant))))


def lengthscale(data: Data, value: Any) -> Parameter:
    center, unit = log_diameter(data), data.scaling.x_scale
    return per_column("lengthscale", Role.LENGTHSCALE, data, center, 1.5, unit=unit)


def signal_variance(data: Data, value: Any) -> Parameter:
    return Parameter(
        "signal_variance", Role.SIGNAL, 0.5, 1.5, unit=data.scaling.y_variance, power=2
    )


def period(data: Data, value: Any) -> Parameter:
    """The evidence has a sharp peak at each plausible period, so the start decides which wins."""
    parameter = per_column("period", Role.PERIOD, data, 0.0, 1.0, unit=data.scaling.x_scale)
    if value is None:
        peaks = [spectral_peaks(x, data.y, harmonics=True)[0] for x in data.X.T]
        parameter.candidates = -np.log(peaks).T
    else:
        parameter.center = parameter.to_theta(value)
    return parameter


def frequency(data: Data, value: Any) -> Parameter:
    """Starts at the strongest peaks, each along one column."""
    unit = 1 / data.scaling.x_scale
    parameter = per_column("frequency", Role.PERIOD, data, 0.0, 3.0, unit=unit, power=0)
    if value is None:
        peaks, powers, _ = np.stack([spectral_peaks(x, data.y) for x in data.X.T], axis=1)
        column, rank = np.unravel_index(np.argsort(-powers, axis=None), powers.shape)
        parameter.candidates = np.eye(len(peaks))[column] * peaks[column, rank, None]
    else:
        parameter.center = parameter.to_theta(value)
    return parameter


STANDARD: dict[str, Callable[[Data, Any], Parameter]] = {
    declare.__name__: declare for declare in (lengthscale, signal_variance, period, frequency)
}
