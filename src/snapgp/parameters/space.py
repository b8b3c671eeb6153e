"""The flat vector of free hyperparameters, with its prior."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from snapgp.backend import Array, constant, namespace
from snapgp.parameters.parameter import Parameter, Role
from snapgp.parameters.priors import LogNormal, Prior
from snapgp.tables import Column

_REACH = 25.0  # how far θ may stray from its prior and its start; keeps exp(θ) far from overflow

# A fit that starts too flexible smooths itself; one that starts too smooth reads signal as noise.
_HEAD_START = {Role.LENGTHSCALE: -0.65, Role.SIGNAL: -0.5, Role.NOISE: -1.7}


class LogPrior(NamedTuple):
    value: Array
    gradient: Array
    curvature: Array  # minus the diagonal of the Hessian
    z: Array  # standard deviations from the mean


class _UserPrior(NamedTuple):
    """`prior` applies to u = power θ + shift, on the `entries` of the free vector."""

    prior: Prior
    entries: np.ndarray
    power: int
    shift: np.ndarray


class Space:
    """Every θ outside the model is the free vector; `expand` adds the entries that are held."""

    def __init__(
        self, parameters: Sequence[Parameter], priors: Mapping[str, Prior] | None = None
    ) -> None:
        self.parameters = parameters
        self.slices: dict[str, slice] = {}
        table = np.empty((6, sum(parameter.size or 1 for parameter in parameters)))
        end = 0
        for p in parameters:
            self.slices[p.name] = entries = slice(end, end := end + (p.size or 1))
            start = (
                p.center + _HEAD_START.get(p.role, 0) if p.value is None else p.to_theta(p.value)
            )
            for row, values in enumerate((p.center, p.spread, start, p.held, p.role, p.roughness)):
                table[row, entries] = values
        self._full_start = table[2]
        self.free = np.flatnonzero(table[3] == 0) if table[3].any() else None
        free = table if self.free is None else table[:, self.free]
        self.center, self.spread, self.start, _, self.roles, self.roughness = free
        adopted = [self._adopt(name, prior) for name, prior in (priors or {}).items()]
        # A log-normal is all said by the moments that it has just set.
        self._user_priors = [user for user in adopted if type(user.prior) is not LogNormal]
        self.size = len(self.start)
        self.precision = self.spread**-2.0
        self.scales = 1.0 * ((self.roles == Role.SIGNAL.value) | (self.roles == Role.NOISE.value))
        self._normaliser = np.log(self.spread).sum() + 0.5 * self.size * math.log(2 * math.pi)
        self.lower = np.minimum(self.center, self.start) - _REACH
        self.upper = np.maximum(self.center, self.start) + _REACH

    @property
    def periodic(self) -> bool:
        return Role.PERIOD.value in self.roles

    def stated(self) -> np.ndarray:
        """The values that the user wrote, and the prior's center for the rest."""
        written = self._mask(lambda p: p.value is not None)
        return np.where(written, self.start, self.center)

    def lengthscales_of(self, column: Column) -> np.ndarray:
        matches = self._mask(lambda p: [c.name == column.name for c in p.columns] or False)
        return matches & (self.roles == Role.LENGTHSCALE.value)

    def _mask(self, test: Callable[[Parameter], Array]) -> np.ndarray:
        mask = np.zeros(len(self._full_start), dtype=bool)
        for p in self.parameters:
            mask[self.slices[p.name]] = test(p)
        return mask if self.free is None else mask[self.free]

    def log_prior(self, theta: Array) -> LogPrior:
        xp = namespace(theta)
        spread = constant(self.spread, theta)
        z = (theta - constant(self.center, theta)) / spread
        value = -0.5 * xp.vecdot(z, z) - self._normaliser
        gradient, curvature = -z / spread, constant(self.precision, theta)
        if self._user_priors:
            curvature = curvature + 0.0 * z
        for prior, entries, power, shift in self._user_priors:
            index = constant(entries, theta)
            density, slope, bend = prior.terms(power * theta[..., index] + constant(shift, theta))
            normal = -0.5 * z[..., index] ** 2 - xp.log(spread[index] * math.sqrt(2 * math.pi))
            value = value + (density + math.log(power) - normal).sum(axis=-1)
            gradient[..., index], curvature[..., index] = power * slope, power**2 * bend
        return LogPrior(value, gradient, curvature, z)

    def confine(self, theta: Array) -> Array:
        xp = namespace(theta)
        lower, upper = constant(self.lower, theta), constant(self.upper, theta)
        return xp.minimum(xp.maximum(theta, lower), upper)

    def expand(self, theta: Array) -> Array:
        if self.free is None:
            return theta
        full = constant(np.tile(self._full_start, (*theta.shape[:-1], 1)), theta)
        full[..., constant(self.free, theta)] = theta
        return full

    def to_user(self, theta: np.ndarray) -> dict[str, np.ndarray]:
        full = self.expand(theta)
        return {p.name: p.to_user(full[..., self.slices[p.name]]) for p in self.parameters}

    def from_user(self, values: Mapping[str, Array]) -> np.ndarray:
        """The free vector for `values`; a hyperparameter that is not among them takes its start."""
        full = self._full_start.copy()
        for p in self.parameters:
            if p.name in values:
                full[self.slices[p.name]] = p.to_theta(values[p.name])
        return self.confine(full if self.free is None else full[self.free])

    def restore(self, full: np.ndarray) -> np.ndarray:
        """Undo `expand`, and from now on hold entries at the values that they have in `full`."""
        if self.free is None:
            return full
        self._full_start = full.reshape(-1, full.shape[-1])[0].copy()
        return full[..., self.free]

    def _adopt(self, name: str, prior: Prior) -> _UserPrior:
        """Put `prior` in place of the default, whose moments it takes over."""
        options = {p.name: (p, p.power) for p in self.parameters if p.power}
        for variance, (p, power) in list(options.items()):
            if power == 2:
                options[variance.removesuffix("variance") + "sd"] = (p, 1)
        if name not in options:
            raise ValueError(f"priors names {name!r}, but this model has {sorted(options)}.")
        if not isinstance(prior, Prior):
            raise TypeError(f"priors[{name!r}] must come from snapgp.priors, not be {prior!r}.")
        p, power = options[name]
        entries = np.arange(len(self._full_start))[self.slices[p.name]]
        shift = np.log(p.unit) * power / p.power + np.zeros(len(entries))
        mean, std = prior.log_moments()
        center, spread = (mean - shift) / power, std / power
        if p.value is None:
            near = np.clip(self._full_start[entries], center - spread, center + spread)
            self._full_start[entries] = near
        index, free = entries, np.ones(len(entries), dtype=bool)
        if self.free is not None:
            free = np.isin(entries, self.free)
            index = np.searchsorted(self.free, entries[free])
        self.center[index], self.spread[index] = center[free], spread
        self.start[index] = self._full_start[entries[free]]
        return _UserPrior(prior, index, power, shift[free])
