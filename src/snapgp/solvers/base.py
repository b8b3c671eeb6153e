"""The solver contract."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.random import Generator

from snapgp.backend import Array
from snapgp.kernels import Kernel
from snapgp.means import Mean
from snapgp.solvers.stencil import Direct, Stencil

_SUBSET_FROM = 200  # rows
_SUBSET_SHARE = 3


class Sites(NamedTuple):
    """Gaussian observations of the function, which is all that a solver sees of a likelihood.

    They hold variances rather than precisions, so that exact observations are finite. A site that
    says next to nothing has a large variance, and may then have a large value too.
    """

    values: Array  # (..., N)
    variances: Array  # broadcasts against the values
    slopes: Array | None = None  # of the variances in the likelihood's Q parameters: (..., N, Q)
    stencil: Stencil | Direct = Direct()  # from the function at the rows of X to the values


class Probe(NamedTuple):
    """Statistics of the evidence, for the kernel's parameters and then the likelihood's.

    With K the covariance of the observations y, α = K⁻¹y and Kₚ = ∂K/∂θₚ, the gradient of the log
    evidence is `fit - complexity`.
    """

    fit: Array  # ½ αᵀKₚα
    complexity: Array  # ½ tr(K⁻¹Kₚ)
    information: Array | None  # ½ αᵀKₚK⁻¹K_qα: the average of observed and expected curvature
    alpha: Array
    precisions: Array  # diag(K⁻¹), so leave-one-out residuals are alpha / precisions


class Posterior(Protocol):
    """An immutable GP conditioned on sites. Results carry the batch axes of its θ."""

    @property
    def log_evidence(self) -> Array: ...

    @property
    def misfit(self) -> Array:
        """yᵀK⁻¹y."""

    @property
    def jitter(self) -> Array:
        """The variance added to the diagonal for numerical safety."""

    def unbatched(self) -> list["Posterior"]:
        """One posterior for each θ."""

    def mean(self, X: Array) -> Array: ...

    def marginals(self, X: Array) -> tuple[Array, Array]:
        """The mean and variance of the function at each row."""

    def joint(self, X: Array) -> tuple[Array, Array]:
        """For one θ: the mean and covariance of the function at the rows."""

    def linearise(self, X: Array) -> tuple[Array, Array, Callable[[Array, Array], Array]]:
        """The marginals, and a map from a score's slopes in them to its gradient (..., M, D)."""

    def whiten(self, covariances: Array) -> Array:
        """For one θ: rows u (M, N), such that uᵢ·uⱼ = cᵢᵀK⁻¹cⱼ for the rows c of `covariances`."""

    def sample_paths(
        self, n_samples: int, anchors: Array, n_features: int, rng: Generator
    ) -> Callable[[Array], Array]:
        """For one θ: a function from rows to (rows, n_samples). See `Kernel.features`."""

    def rescaled(self, gain: Array) -> "Posterior":
        """The predictions after the covariance of y is multiplied by one `gain` for each θ."""

    def with_kernel(self, kernel: Kernel) -> "Posterior":
        """With a kernel that agrees with the old one on the training rows."""

    def leave_one_out(self) -> tuple[Array, Array]:
        """The mean and variance of each observation, given the others."""

    def fitted(self) -> tuple[Array, Array]:
        """The mean and variance of the function where each site observes it."""


Conditioned: TypeAlias = tuple[Posterior, Callable[[bool], Probe]]


@dataclass(frozen=True)
class Solver(ABC):
    """A dataclass whose fields are its settings."""

    name: ClassVar[str]
    batches: ClassVar[bool] = False  # whether θ may carry batch axes, and posteriors be `rescaled`
    streams: ClassVar[bool] = False  # whether its posteriors take any number of new rows at once

    def bind(self, kernel: Kernel, mean: Mean, X: Array) -> "Solver":
        """Ready for these rows, whatever θ and the sites. It may be bound again, to other rows.

        A pairing that cannot work raises `ValueError` with the reason.
        """
        return self

    def subset(self, X: Array) -> np.ndarray | None:
        """Rows on which the search for θ should start because they cost less, if any."""
        if len(X) < _SUBSET_FROM:
            return None
        return np.random.default_rng(0).permutation(len(X))[: len(X) // _SUBSET_SHARE]

    @abstractmethod
    def check_size(self, n_rows: int, kernel: Kernel, n_draws: int) -> None:
        """Raise `TooLargeError` if the fit cannot be held in memory."""

    @abstractmethod
    def prepare(
        self, kernel: Kernel, mean: Mean, theta: Array, X: Array
    ) -> Callable[[Sites], Conditioned]:
        """The prior, as a function that a site rule calls with one set of sites after another.

        It returns the posterior, and a function that probes it, with the information if asked.
        """
