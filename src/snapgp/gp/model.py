"""A GP's parts joined to one data set: the log posterior of its hyperparameters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from snapgp import backend
from snapgp.backend import Array
from snapgp.kernels import Kernel
from snapgp.likelihoods import Gaussian
from snapgp.means import Mean
from snapgp.parameters import Data, LogPrior, Prior, Space
from snapgp.solvers import Direct, Posterior, Probe, Sites, Solver, Stencil
from snapgp.tables import Column

_DIRECT = Direct()


class Evaluation(NamedTuple):
    """The log posterior at θ. Its gradient and curvature cost more, and wait for `probe`."""

    theta: Array
    value: Array
    prior: LogPrior
    posterior: Posterior
    probe: Callable[[bool], Probe]

    def gradient(self) -> Array:
        probe = self.probe(False)
        return probe.fit - probe.complexity + self.prior.gradient

    def without_probe(self) -> "Evaluation":
        """Lets go of the kernel matrices."""
        return Evaluation(self.theta, self.value, self.prior, self.posterior, _released)


@dataclass(slots=True)
class Model:
    """The objective of every inference method. θ is the free vector of `space`."""

    kernel: Kernel
    mean: Mean
    likelihood: Gaussian
    solver: Solver
    space: Space
    X: Array
    y: Array
    columns: Sequence[Column]
    stencil: Stencil | Direct = _DIRECT

    @classmethod
    def of(
        cls,
        kernel: Kernel,
        mean: Mean,
        likelihood: Gaussian,
        solver: Solver,
        data: Data,
        priors: Mapping[str, Prior] | None = None,
    ) -> "Model":
        """`kernel` is already bound to `data`."""
        space = Space([*kernel.parameters, *likelihood.declare(data)], priors)
        solver = solver.bind(kernel, mean, data.X)
        return cls(kernel, mean, likelihood, solver, space, data.X, data.y, data.columns)

    @property
    def direct(self) -> bool:
        """Whether each of `y` is the function's value at that row of `X`."""
        return isinstance(self.stencil, Direct)

    @property
    def gaussian(self) -> bool:
        """Whether the sites are `y` and its noise, and need no rule."""
        return True

    def precise(self) -> "Model":
        """From now on smooth enough in θ for an optimiser or for finite differences."""
        return self

    def evaluate(self, theta: Array) -> Evaluation:
        posterior, probe = self._condition(theta)
        if self.space.free is not None:
            probe = _of_free(probe, backend.constant(self.space.free, theta))
        prior = self.space.log_prior(theta)
        return Evaluation(theta, posterior.log_evidence + prior.value, prior, posterior, probe)

    def value_and_gradient(self, draws: Array) -> tuple[Array, Array]:
        """Of the log posterior at each of `draws` (S, P)."""
        batches = [draws] if self.y.ndim > 1 else self.batches(draws)
        pairs = [(e.value, e.gradient()) for e in map(self.evaluate, batches)]
        xp = backend.namespace(draws)
        values = xp.concat([value.reshape(-1) for value, _ in pairs])
        return values, xp.concat([g.reshape(-1, draws.shape[-1]) for _, g in pairs])

    def take(self, rows: Array) -> "Model":
        """The same model on some of the rows."""
        likelihood, X = self.likelihood.take(rows), self.X[..., rows, :]
        solver = self.solver.bind(self.kernel, self.mean, X)
        return replace(self, likelihood=likelihood, solver=solver, X=X, y=self.y[..., rows])

    def batches(self, draws: np.ndarray) -> list[np.ndarray]:
        """`draws` in groups small enough that their matrices stay in the cache together."""
        size = max(1, backend.CACHE_ELEMENTS // self.y.shape[-1] ** 2)
        if size == 1 or len(draws) == 1 or not self.solver.batches:
            return list(draws)
        return [draws[start : start + size] for start in range(0, len(draws), size)]

    def condition(self, draws: np.ndarray) -> tuple[list[Posterior], np.ndarray]:
        """A posterior for each batch of `draws`, and the log posterior of each draw."""
        posteriors = [self._condition(batch)[0] for batch in self.batches(draws)]
        evidence = np.hstack([posterior.log_evidence for posterior in posteriors])
        return posteriors, evidence + self.space.log_prior(draws).value

    def rescale(
        self, posteriors: list[Posterior], origins: np.ndarray, draws: np.ndarray
    ) -> list[Posterior]:
        """From those at `origins` to those at `draws`, which differ by a common scale."""
        shifts = (draws - origins)[:, self.space.scales.argmax()]
        gains = self.batches(np.exp(2 * shifts)[:, None])
        return [posterior.rescaled(gain) for posterior, gain in zip(posteriors, gains, strict=True)]

    def _condition(self, theta: Array) -> tuple[Posterior, Callable[[bool], Probe]]:
        full, size = self.space.expand(theta), self.kernel.size
        sites = Sites(self.y, *self.likelihood.variances(full[..., size:]), self.stencil)
        return self.solver.prepare(self.kernel, self.mean, full[..., :size], self.X)(sites)


def _released(with_information: bool) -> Probe:
    raise RuntimeError("This evaluation no longer holds its kernel matrices.")


def _of_free(probe: Callable[[bool], Probe], free: Array) -> Callable[[bool], Probe]:
    def probe_free(with_information: bool) -> Probe:
        fit, complexity, information, *rest = probe(with_information)
        if information is not None:
            information = information[..., free[:, None], free]
        return Probe(fit[..., free], complexity[..., free], information, *rest)

    return probe_free
