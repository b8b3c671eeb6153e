"""Another solver run through PyTorch. Everything that goes in or comes out is NumPy."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from snapgp import backend
from snapgp.backend import Array, to_numpy
from snapgp.kernels import Kernel
from snapgp.means import Mean
from snapgp.solvers.base import Conditioned, Posterior, Probe, Sites, Solver
from snapgp.solvers.single import SinglePosterior


@dataclass(frozen=True)
class OnDevice(Solver):
    solver: Solver
    device: str  # by PyTorch's name

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.solver.name

    def bind(self, kernel: Kernel, mean: Mean, X: Array) -> Solver:
        """A model that was saved with a device opens without it."""
        bound = self.solver.bind(kernel, mean, X)
        try:
            return OnDevice(bound, backend.torch_device(self.device))
        except (ImportError, ValueError):
            return bound

    def subset(self, X: Array) -> np.ndarray | None:
        return self.solver.subset(X)

    def check_size(self, n_rows: int, kernel: Kernel, n_draws: int) -> None:
        self.solver.check_size(n_rows, kernel, n_draws)

    def prepare(
        self, kernel: Kernel, mean: Mean, theta: Array, X: Array
    ) -> Callable[[Sites], Conditioned]:
        prior = self.solver.prepare(kernel, mean, self.move(theta), self.move(X))

        def condition(sites: Sites) -> Conditioned:
            there, probe = prior(Sites(*map(self.move, sites[:3])))
            evidence = to_numpy(there.log_evidence), to_numpy(there.misfit)
            posterior = DevicePosterior(kernel, mean, theta, X, sites, *evidence, self, there)
            return posterior, lambda informed: Probe(*map(to_numpy, probe(informed)))

        return condition

    def move(self, x: Array) -> Array:
        return None if x is None else backend.to_device(x, self.device)


@dataclass(frozen=True, eq=False)
class DevicePosterior(SinglePosterior):
    solver: OnDevice
    there: Posterior

    @property
    def jitter(self) -> Array:
        return to_numpy(self.there.jitter)

    def with_kernel(self, kernel: Kernel) -> Posterior:
        return replace(self, kernel=kernel, there=self.there.with_kernel(kernel))

    def mean(self, X: Array) -> Array:
        return to_numpy(self.there.mean(self.solver.move(X)))

    def marginals(self, X: Array) -> tuple[Array, Array]:
        return _back(self.there.marginals(self.solver.move(X)))

    def joint(self, X: Array) -> tuple[Array, Array]:
        return _back(self.there.joint(self.solver.move(X)))

    def fitted(self) -> tuple[Array, Array]:
        return _back(self.there.fitted())

    def leave_one_out(self, *rows: np.ndarray) -> tuple[Array, Array]:
        return _back(self.there.leave_one_out(*rows))

    def sample_paths(self, *settings: Any) -> Callable[[Array], Array]:  # type: ignore[override]
        """Kernels draw their features in NumPy, so this conditions again, on the CPU."""
        prior = self.solver.solver.prepare(self.kernel, self.prior_mean, self.theta, self.X)
        return prior(self.sites)[0].sample_paths(*settings)


def _back(pair: tuple[Array, Array]) -> tuple[Array, Array]:
    return to_numpy(pair[0]), to_numpy(pair[1])
