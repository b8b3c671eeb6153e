"""A choice of model in the user's terms, and that choice once it is fitted."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from snapgp.gp.assembly import latent_model
from snapgp.gp.model import Model
from snapgp.kernels import Kernel
from snapgp.kernels.binding import bind_to_table
from snapgp.likelihoods import Gaussian, Likelihood, WithGradients
from snapgp.means import Given, Mean
from snapgp.parameters import Data, Prior, Scaling, Warp
from snapgp.solvers import Posterior, Solver, Stencil
from snapgp.tables import Column, Sample


class Setup(NamedTuple):
    """Everything but the data and θ. The GP models `scaling` of `warp` of (y - the given mean)."""

    kernel: Kernel
    mean: Mean
    solver: Solver
    scaling: Scaling
    noise_variance: float | None = None
    priors: Mapping[str, Prior] | None = None
    warp: Warp = Warp()
    likelihood: Gaussian | Likelihood = Gaussian()
    approximation: str = "auto"
    monotonic: Mapping[str | int, int] | None = None

    def model(self, sample: Sample, columns: Sequence[Column]) -> Model:
        y = self.scaling.targets(self.latent_guess(sample))
        data = Data(self.scaling.inputs(np.asfortranarray(sample.X)), y, self.scaling, columns)
        if self.monotonic or sample.gradients is not None:
            rough = any(node.roughness == 1 for node in self.kernel.nodes())
            if rough or isinstance(self.mean, Given):
                raise ValueError(
                    "Gradients and monotonic= need a differentiable kernel and a built-in mean."
                )
        if isinstance(self.likelihood, Likelihood):
            return latent_model(self, self.likelihood, sample, data)

        noise = self.noise_variance if sample.noise_variance is None else sample.noise_variance
        variance = None if noise is None else noise / self.scaling.y_variance
        likelihood = self.likelihood.on(data, variance)
        kernel = bind_to_table(self.kernel, data)
        if sample.gradients is None:
            return Model.of(kernel, self.mean, likelihood, self.solver, data, self.priors)

        rows, entries = np.nonzero(~np.isnan(sample.gradients))
        slopes = (sample.gradients * self.scaling.x_scale / self.scaling.y_scale)[rows, entries]
        likelihood = WithGradients(likelihood.variance, n_values=len(y), columns=entries)
        model = Model.of(kernel, self.mean, likelihood, self.solver, data, self.priors)
        stencil, points = Stencil.of(data.X, data.X[rows], entries)
        return replace(model, X=points, y=np.r_[y, slopes], stencil=stencil)

    @property
    def rule(self) -> str:
        if self.approximation != "auto":
            return self.approximation
        if self.solver.name == "inducing":  # it gives a bound, which only this rule keeps one
            return "variational"
        return "ep" if self.monotonic else getattr(self.likelihood, "rule", "ep")

    def latent_guess(self, sample: Sample) -> np.ndarray:
        """What each row alone says of the GP's value, before scaling."""
        y = sample.y
        if isinstance(self.likelihood, Likelihood):
            y = np.atleast_2d(self.likelihood.on(sample).guess(y)[0])[0]
        return self.warp.forward(y - self.mean.given(sample.X))


class Component(NamedTuple):
    """One model with equally weighted draws of θ; a point estimate has one draw."""

    setup: Setup
    model: Model
    mode: np.ndarray
    draws: np.ndarray
    posteriors: list[Posterior]  # for consecutive batches of the draws
    weight: float = 1.0
    chains: np.ndarray | None = None  # all that MCMC drew, as (chains, length, P)
    origins: np.ndarray | None = None  # where the draws were factorised, if they were rescaled
    reported: np.ndarray | None = None  # draws too alike to predict with; `draws` is then the mode

    def values(self) -> dict[str, np.ndarray]:
        """The mode, by name and in the user's units."""
        return self.model.space.to_user(self.mode)

    def fitted_kernel(self) -> Kernel:
        return self.model.kernel.with_values(self.values())

    @property
    def reads_text(self) -> bool:
        return any(node.reads == "category" for node in self.model.kernel.nodes())

    def reading(self, columns: Sequence[Column]) -> "Component":
        """Able to predict at the texts that are new in `columns`."""
        data = Data(self.model.X, self.model.y, self.setup.scaling, columns)
        kernel = bind_to_table(self.setup.kernel, data)
        return self._replace(posteriors=[batch.with_kernel(kernel) for batch in self.posteriors])

    def each_posterior(self) -> Iterator[Posterior]:
        return (single for batch in self.posteriors for single in batch.unbatched())

    def noise(self, variances: np.ndarray | None) -> np.ndarray:
        """Each draw's noise on new rows, in model units. `variances` is the user's, if given."""
        if variances is not None:
            return np.tile(variances / self.setup.scaling.y_variance, (len(self.draws), 1))
        theta = self.model.space.expand(self.draws)[:, self.model.kernel.size :]
        return self.model.likelihood.new_rows(theta)
