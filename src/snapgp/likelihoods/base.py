"""The likelihood contract. Only `log_density` is required; quadrature supplies the rest."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

import numpy as np

from snapgp.likelihoods import quadrature
from snapgp.likelihoods.quadrature import Terms
from snapgp.likelihoods.tabulated import Table
from snapgp.parameters import Data, Parameter, Role, Scaling
from snapgp.tables import BadValueError, Sample

Pair = tuple[np.ndarray, np.ndarray]


def setting(default: Any) -> Any:
    """Marks a field of a likelihood that is not a hyperparameter."""
    return field(default=default, metadata={"setting": True})


@dataclass
class Likelihood(ABC):
    """p(y | f): a dataclass whose fields are positive hyperparameters, which `fixed` may hold.

    Everything is in the user's units. `f` is (..., latent functions, rows), and `y` and the
    hyperparameters broadcast against it.
    """

    fixed: Sequence[str] = field(default=(), kw_only=True, metadata={"setting": True})

    rule: ClassVar[str] = "ep"  # the default approximation
    reads: ClassVar[str | None] = None  # the argument of `fit` that becomes `per_row`
    additive: ClassVar[bool] = False  # whether y is the first latent function plus noise
    wary: ClassVar[bool] = False  # whether it expects wild values
    saturates: ClassVar[bool] = False  # whether it cannot tell large values of f from larger ones
    n_latent = 1
    per_row = np.zeros(())

    @abstractmethod
    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray: ...

    def expected(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Terms:
        """E log p(y | f) for a normal f, or a lower bound on it."""
        nodes = quadrature.around(mean, variance, *self.guess(y))
        return nodes.expected(self.log_density(y, nodes.f))

    def tilted(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Terms:
        """log E p(y | f) for a normal f."""
        nodes = quadrature.around(mean, variance, *self.guess(y))
        return nodes.tilted(self.log_density(y, nodes.f))

    def guess(self, y: np.ndarray) -> Pair:
        """Roughly what each observation alone says of f, as a mean and a variance."""
        return quadrature.locate(lambda f: self.log_density(y, f), y)

    def typical(self, guesses: np.ndarray) -> np.ndarray:
        """Values whose mean and spread set the units of f."""
        return np.r_[guesses - 0.5, guesses + 0.5]

    def moments(self, f: np.ndarray) -> Pair:
        """The mean and variance of y."""
        return self._table().moments(f)

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._table().sample(f, rng)

    def predict(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
        """For a normal f: the mean and variance of E[y | f], and the mean of Var[y | f]."""
        z, weights = quadrature.hermite(mean.ndim)
        function, noise = self.moments(mean + np.sqrt(variance) * z)
        average = (weights * function).sum(axis=0)
        spread = (weights * (function - average) ** 2).sum(axis=0)
        return average, spread, (weights * noise).sum(axis=0)

    def units(self, scaling: Scaling) -> Pair:
        """The offset and scale of each latent function, as columns."""
        return np.full((self.n_latent, 1), scaling.y_offset), np.full((1, 1), scaling.y_scale)

    def declare(self, data: Data) -> list[Parameter]:
        names = [f.name for f in fields(self) if f.init and not f.metadata.get("setting")]
        held = [self.fixed] if isinstance(self.fixed, str) else self.fixed
        if set(held) - set(names):
            raise ValueError(f"fixed names {held}, but {type(self).__name__} has {names}.")
        parameters = []
        for name in names:
            p = Parameter(name, center=1.0, spread=2.0)
            if name == "noise_variance":
                p = noise_parameter(data)
            elif getattr(self, name) is not None:
                p.center = float(p.to_theta(getattr(self, name)))
            p.value, p.held = getattr(self, name), name in held
            parameters.append(p)
        return parameters

    def check(self, sample: Sample) -> None:
        """Raise `BadValueError` for a row that this likelihood cannot take."""
        with np.errstate(all="ignore"):
            densities = self.log_density(sample.y, self.guess(sample.y)[0])
        refuse(sample, ~np.isfinite(densities).ravel(), "has no density under this likelihood")

    def on(self, sample: Sample) -> Self:
        """A copy that knows the training rows, with 1 for each hyperparameter that is open."""
        known = {f.name: 1.0 for f in fields(self) if _is_open(self, f)}
        return self.at({**known, "_seen": sample.y}).given(sample.per_row)

    def at(self, values: Mapping[str, Any]) -> Self:
        other = copy.copy(self)
        vars(other).pop("_tabulated", None)
        vars(other).update(values)
        return other

    def given(self, per_row: np.ndarray | None) -> Self:
        other = copy.copy(self)
        vars(other).pop("per_row", None)
        return other if per_row is None else other.at({"per_row": per_row})

    def take(self, rows: Any) -> Self:
        return self.given(self.per_row[rows]) if self.per_row.ndim else self

    def _table(self) -> Table:
        if "_tabulated" not in vars(self):
            draws = {
                k: v for k, v in vars(self).items() if isinstance(v, np.ndarray) and v.ndim == 3
            }
            middle, y = self.at({k: np.median(v) for k, v in draws.items()}), vars(self)["_seen"]
            vars(self)["_tabulated"] = Table.of(middle.log_density, y, middle.guess(y)[0])
        return vars(self)["_tabulated"]


@dataclass
class LogDensity(Likelihood):
    """A `function(y, f)` as a likelihood."""

    function: Callable[[np.ndarray, np.ndarray], np.ndarray] = field(metadata={"setting": True})

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return self.function(y, f)


@dataclass
class Additive(Likelihood):
    """y is f plus noise of mean zero."""

    additive = True

    def typical(self, guesses: np.ndarray) -> np.ndarray:
        return guesses

    def moments(self, f: np.ndarray) -> Pair:
        return f, vars(self)["noise_variance"] + 0.0 * f

    def predict(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
        return mean, variance, self.moments(mean)[1]

    def guess(self, y: np.ndarray) -> Pair:
        return y, vars(self)["noise_variance"] + 0.0 * y

    def check(self, sample: Sample) -> None:
        """Any finite value will do."""


def noise_parameter(data: Data) -> Parameter:
    return Parameter("noise_variance", Role.NOISE, -2.0, 2.0, unit=data.scaling.y_variance, power=2)


def refuse(sample: Sample, bad: np.ndarray, problem: str) -> None:
    if bad.any():
        first = bad.argmax()
        raise BadValueError(f"The value {sample.y[first]:g} {problem}", sample.rows[first], "y")


def log_normal(deviation: np.ndarray, variance: Any) -> np.ndarray:
    return -0.5 * (deviation**2 / variance + np.log(2 * math.pi * variance))


def _is_open(likelihood: Likelihood, f: Any) -> bool:
    return not f.metadata.get("setting") and getattr(likelihood, f.name) is None
