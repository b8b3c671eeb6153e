"""The inducing solver's settings."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from snapgp import backend
from snapgp.backend import Array
from snapgp.kernels import Kernel
from snapgp.kernels.base import check_count
from snapgp.means import Mean
from snapgp.parameters import Space
from snapgp.solvers.base import Conditioned, Sites, Solver
from snapgp.solvers.inducing.posterior import InducingPosterior
from snapgp.solvers.inducing.probe import probe
from snapgp.solvers.inducing.projection import VARIANTS, Features, Projection
from snapgp.solvers.points import choose_rows

_UNPLACED_POINTS = 500


@dataclass(frozen=True)
class Inducing(Solver):
    """The sparse GP.

    Parameters
    ----------
    n_points : how many inducing points; None takes what the data need, up to a limit
    variant : "variational" (the collapsed bound), "fitc" or "nystrom"
    optimize : whether to move the points up the evidence once they are chosen
    batch_size : rows in each stochastic natural-gradient step, for a non-Gaussian likelihood
    """

    name = "inducing"
    streams = True

    n_points: int | None = None
    variant: str = "variational"
    optimize: bool = False
    batch_size: int | None = None
    placed: Array = field(default=None, kw_only=True, repr=False, compare=False)

    def __post_init__(self) -> None:
        for name in ("n_points", "batch_size"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if self.variant not in VARIANTS:
            raise ValueError(f"variant must be one of {list(VARIANTS)}, not {self.variant!r}.")

    def bind(self, kernel: Kernel, mean: Mean, X: Array) -> Solver:
        """A fit sets `placed`, in model units. Until then the starting θ places the points."""
        if self.variant != "fitc" and any(node.white for node in kernel.nodes()):
            raise ValueError(
                "Inducing points cannot explain a White kernel. Leave that part to the noise, or "
                "use Inducing(variant='fitc')."
            )
        if self.placed is not None:
            return self
        self.check_size(len(X), kernel, 1)
        space, most = Space(kernel.parameters), self.n_points or _UNPLACED_POINTS
        X = X[:: 1 + len(X) // (8 * most)]
        return replace(self, placed=X[choose_rows(kernel, space.expand(space.start), X, most)])

    def subset(self, X: Array) -> np.ndarray | None:
        return super().subset(X) if len(X) > 10 * len(self.placed) else None

    def check_size(self, n_rows: int, kernel: Kernel, n_draws: int) -> None:
        size = min(n_rows, self.n_points or _UNPLACED_POINTS)
        n_matrices = 4 * sum(1 for _ in kernel.nodes()) + 8 + 2 * n_draws
        backend.check_memory(
            size**2 * n_matrices, f"A fit with {size:,} inducing points", "Ask for fewer."
        )

    def prepare(
        self, kernel: Kernel, mean: Mean, theta: Array, X: Array
    ) -> Callable[[Sites], Conditioned]:
        features = Features.of(kernel, mean, theta, backend.constant(self.placed, X))
        return partial(_condition, Projection(features, X, VARIANTS[self.variant]))


def _condition(projection: Projection, sites: Sites) -> Conditioned:
    posterior = InducingPosterior.of(projection, sites)
    return posterior, partial(probe, projection, posterior)
