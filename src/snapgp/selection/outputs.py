"""The latent processes of several outputs, chosen and started from a quick fit to each alone.

A joint fit that starts with no such knowledge reads a rough output among smooth ones as noise.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from snapgp import backend
from snapgp.inference.amortized import find_mode
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.options import Options
from snapgp.kernels import Coregion, Coregionalised, Kernel
from snapgp.kernels.base import check_count
from snapgp.kernels.binding import as_kernel
from snapgp.networks.weights import shipped
from snapgp.parameters import Role
from snapgp.tables import Sample, Schema

_STRUCTURES = ("lmc", "icm", "slfm")
_MOST_LATENT = 6
_FULL_RANK_UP_TO = 5  # outputs
_FOREIGN = 0.3  # of an output's noise: the least variance with which it starts in any process
_ROWS = 500  # of a fit alone
_CLEAR = 3.0  # by which a χ² between two outputs' kernels must pass its degrees of freedom


class Alone(NamedTuple):
    """One output by itself. Variances are shares of that of its y."""

    kernel: Kernel  # with its values written in, and a signal variance of one
    signal: float
    noise: float
    shape: np.ndarray  # the entries of θ that are no variances
    covariance: np.ndarray  # their posterior's

    @classmethod
    def fit(cls, kernel: Kernel, sample: Sample, schema: Schema, mean: str, box: Sample) -> "Alone":
        """`box` has every output's rows, which set one scale of X for all."""
        sample = sample.distinct(sample.copies(None))
        sample = sample.take(np.random.default_rng(0).permutation(len(sample.y))[:_ROWS])
        options = Options(solver="dense", mean=mean)
        setup, shared = (options.setup(kernel, rows, schema) for rows in (sample, box))
        scaling = shared.scaling._replace(
            y_offset=setup.scaling.y_offset, y_scale=setup.scaling.y_scale
        )
        setup = setup._replace(scaling=scaling)
        model = setup.model(sample, schema.columns)
        space, theta = model.space, model.space.start
        covariance = np.diag(space.spread**2)
        if space.size and model.y @ model.y > 1e-20:
            evaluation, reading = find_mode(model, shipped("default").weights, Diagnostics())
            theta, covariance = evaluation.theta, reading.covariance
        values, unit = space.to_user(theta), setup.scaling.y_variance
        signals = [p.name for p in space.parameters if p.role == Role.SIGNAL]
        signal = sum(np.sum(values[name]) for name in signals) or unit
        values |= {name: values[name] / signal for name in signals}
        noise, shape = values.get("noise_variance", unit), space.scales == 0
        shares = (float(signal / unit), float(noise / unit))
        return cls(
            model.kernel.with_values(values), *shares, theta[shape], covariance[shape][:, shape]
        )

    def gap(self, other: "Alone") -> float:
        return float(np.sum((self.shape - other.shape) ** 2))

    def differs(self, other: "Alone") -> bool:
        """Whether the two clearly want different kernels."""
        gap = self.shape - other.shape
        return gap @ np.linalg.solve(self.covariance + other.covariance, gap) > len(gap) + _CLEAR


def leaders(outputs: Sequence[Alone]) -> tuple[list[int], int]:
    """All outputs in the order in which they need a process of their own, and how many do."""
    distinct: list[int] = []
    order = sorted(range(len(outputs)), key=lambda number: outputs[number].shape.sum())
    for number in order:  # the shortest length-scales first: a flexible start smooths itself
        if all(outputs[number].differs(outputs[leader]) for leader in distinct):
            distinct.append(number)
    return distinct + [number for number in reversed(order) if number not in distinct], len(
        distinct
    )


class Structure(NamedTuple):
    """The arguments of `MultiOutputGP` that shape its kernel."""

    name: str
    kernel: Any
    n_latent: int | None
    rank: int | None

    def started(
        self, samples: Sequence[Sample], schema: Schema, mean: str, units: np.ndarray
    ) -> tuple[Coregionalised, np.ndarray]:
        """A kernel with starting values, and the noises'. `units` has each output's variance."""
        given, listed = self._checked_kernels(), isinstance(self.kernel, list | tuple)
        X = np.concatenate([sample.X for sample in samples])
        box = Sample(X, np.zeros(len(X)), None, np.arange(len(X)))
        alone = [Alone.fit(given[0], sample, schema, mean, box) for sample in samples]
        order, n_distinct = leaders(alone)
        usual = {"icm": 1, "lmc": max(n_distinct, 2), "slfm": len(order)}[self.name]
        count = self.n_latent or (len(given) if listed else min(usual, len(order), _MOST_LATENT))
        kernels = given if listed else [alone[head].kernel for head in order[:count]]
        kernels += given * (count - len(kernels))
        heads = np.resize(order, count)
        shares = special.softmax([[-one.gap(alone[h]) for one in alone] for h in heads], axis=0)
        signal, noise = np.array([(1.0 if listed else a.signal, a.noise) for a in alone]).T
        variances = units * (shares * signal + _FOREIGN * noise)
        correlation = _correlation(samples)
        blank = self._between(units)
        between = [blank.near(np.sqrt(np.outer(own, own)) * correlation) for own in variances]
        return Coregionalised(kernels, between), units * noise

    def _checked_kernels(self) -> list[Kernel]:
        listed = isinstance(self.kernel, list | tuple)
        given = list(self.kernel) if listed else [self.kernel]
        count = check_count("n_latent", len(given) if self.n_latent is None else self.n_latent)
        if self.name not in _STRUCTURES:
            raise ValueError(f"structure must be one of {_STRUCTURES}, not {self.name!r}.")
        if listed and count != len(given):
            raise ValueError(f"n_latent is {count}, but kernel lists {len(given)}.")
        if self.name == "icm" and count > 1:
            raise ValueError("structure='icm' has one latent process; use 'lmc' for more.")
        if self.rank is not None and check_count("rank", self.rank) > 1 and self.name == "slfm":
            raise ValueError("structure='slfm' has rank 1; use 'lmc' for more.")
        if "auto" in given:
            raise ValueError("MultiOutputGP does not search for a kernel; name one.")
        kernels = [as_kernel(kernel) for kernel in given]
        if any(node.reads == "category" or node.learns for k in kernels for node in k.nodes()):
            raise ValueError("MultiOutputGP takes neither kernels on text nor deep kernels.")
        return kernels

    def _between(self, units: np.ndarray) -> Coregion:
        if self.name == "slfm":
            return Coregion(rank=1, own=False, units=units)
        rank = self.rank or (len(units) if len(units) <= _FULL_RANK_UP_TO else 2)
        return Coregion(rank=rank if rank < len(units) - 1 else None, units=units)


def _correlation(samples: Sequence[Sample]) -> np.ndarray:
    """On the rows that outputs share, shrunk towards none."""
    table = np.zeros((len(samples), 1 + max(sample.rows.max() for sample in samples)))
    for values, sample in zip(table, samples, strict=True):
        centred = sample.y - sample.y.mean()
        values[sample.rows] = centred / (np.linalg.norm(centred) or 1.0)
    return backend.with_diagonal(0.95 * table @ table.T, np.ones(len(table)))
