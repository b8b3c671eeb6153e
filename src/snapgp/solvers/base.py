"""The solver contract."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from numpy.random import Generator

from snapgp.backend import Array
from snapgp.kernels import Kernel
from snapgp.means import Mean
from snapgp.solvers.stencil import Direct, Stencil


class Sites(NamedTuple):
    """Gaussian observations of the function, which is all that a solver sees of a likelihood.

    They hold variances rather than precisions, so that exact observations are finite.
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


class Solver(Protocol):
    name: str

    def check_size(self, n_rows: int, kernel: Kernel, n_draws: int) -> None:
        """Raise `TooLargeError` if the fit cannot be held in memory."""

    def condition(
        self, kernel: Kernel, mean: Mean, theta: Array, X: Array, sites: Sites
    ) -> tuple[Posterior, Callable[[bool], Probe]]:
        """The posterior, and a function that probes it, with the information matrix if asked."""
