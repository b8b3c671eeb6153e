"""Rows as features of the inducing points, and what each variant does with the rest."""

from collections.abc import Iterator
from typing import NamedTuple

from snapgp import backend
from snapgp.backend import Array
from snapgp.kernels import Kernel
from snapgp.means import Mean
from snapgp.solvers import lowrank
from snapgp.solvers.base import Sites

_KEPT_ELEMENTS = 2**25  # more features than this are computed again on each pass


class Variant(NamedTuple):
    """The shares of a row's unexplained variance that join its noise, and that cost evidence."""

    absorbed: float
    charged: float


VARIANTS = {"variational": Variant(0, 1), "fitc": Variant(1, 0), "nystrom": Variant(0, 0)}


class Features(NamedTuple):
    """Whitened covariances with the points `Z`, and then the mean's basis."""

    kernel: Kernel
    mean: Mean
    theta: Array
    Z: Array
    factor: Array

    @classmethod
    def of(cls, kernel: Kernel, mean: Mean, theta: Array, Z: Array) -> "Features":
        covariance = kernel.matrix(theta, Z, 1.0 * Z)  # a copy, so that no White term counts
        return cls(kernel, mean, theta, Z, lowrank.inducing_factor(covariance))

    def __call__(self, X: Array) -> Array:
        basis = backend.constant(self.mean.basis(backend.to_numpy(X)), X)
        own = lowrank.project(self.factor, self.kernel.matrix(self.theta, self.Z, X))
        return backend.join([own, basis])

    def remainder(self, X: Array, features: Array) -> Array:
        return lowrank.unexplained(self.kernel.diagonal(self.theta, X), features[:, : len(self.Z)])

    def unwhiten(self, rows: Array) -> Array:
        """From weights on the features to weights on the covariances with the points."""
        return backend.solve_upper(self.factor, 1.0 * rows[:, : len(self.Z)])


class Block(NamedTuple):
    rows: slice
    X: Array
    features: Array
    remainder: Array
    values: Array
    variances: Array  # the sites', with what they absorb of the remainder


class Projection:
    """The training rows' features, a block at a time."""

    def __init__(self, features: Features, X: Array, variant: Variant) -> None:
        self.features, self.X, self.variant = features, X, variant
        self._kept = list(self._project()) if len(X) * len(features.Z) <= _KEPT_ELEMENTS else []

    def blocks(self, sites: Sites) -> Iterator[Block]:
        noise = sites.variances + backend.FLOOR + 0.0 * sites.values
        for rows, X, features, remainder in self._kept or self._project():
            variances = noise[rows] + self.variant.absorbed * remainder
            yield Block(rows, X, features, remainder, sites.values[rows], variances)

    def _project(self) -> Iterator[tuple[slice, Array, Array, Array]]:
        with backend.progress("Reading rows") as report:
            for rows in lowrank.blocks(len(self.X), len(self.features.Z)):
                report(f"{rows.start:,} of {len(self.X):,}")
                features = self.features(X := self.X[rows])
                yield rows, X, features, self.features.remainder(X, features)
