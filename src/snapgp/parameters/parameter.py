"""The declaration of one named hyperparameter."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from snapgp.tables import Column


class Role(enum.IntEnum):
    """What a hyperparameter does, which is all that the network knows of its kernel."""

    LENGTHSCALE = 0
    SIGNAL = 1  # scales the covariance, or one term of it
    NOISE = 2
    PERIOD = 3
    WARP = 4
    SHAPE = 5


@dataclass(slots=True)
class Parameter:
    """A number, or a vector if `size` is set, held as an unconstrained coordinate θ.

    The user sees `unit * exp(power * θ)`, or `unit * θ` if `power` is 0. By default θ is normal
    with mean `center` and standard deviation `spread`.
    """

    name: str
    role: Role = Role.SHAPE
    center: Any = 0.0
    spread: float = 1.0
    size: int | None = None
    unit: Any = 1.0
    power: int = 1
    value: Any = None  # the user's own, in their units
    candidates: Any = None  # centers that the data suggest, the best first
    held: Any = False  # for all entries or for each: left out of the fit
    columns: Sequence[Column] = ()  # if it has an entry for each
    roughness: float = 0.0  # of its kernel: 0 for smooth functions, 1 for continuous ones

    def to_user(self, theta: np.ndarray) -> np.ndarray:
        values = self.unit * (np.exp(self.power * theta) if self.power else theta)
        return values if self.size else values[..., 0]

    def to_theta(self, value: Any) -> np.ndarray:
        value = np.asarray(value, dtype=float)
        if value.ndim > 1 or value.size not in (1, self.size):
            raise ValueError(f"{self.name} needs {self.size or 1} value(s), not {value.size}.")
        if not np.isfinite(value).all() or (self.power and (value <= 0).any()):
            kind = "positive and finite" if self.power else "finite"
            raise ValueError(f"{self.name} must be {kind}, not {value}.")
        return np.log(value / self.unit) / self.power if self.power else value / self.unit
