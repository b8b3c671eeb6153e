"""The arguments that `GPRegressor` and `infer` share."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from snapgp.gp import Setup
from snapgp.inference.solver_choice import choose
from snapgp.kernels import Kernel
from snapgp.likelihoods import Censored, Gaussian, Likelihood, as_likelihood
from snapgp.means import Mean, as_mean
from snapgp.parameters import Prior, Scaling, Warp
from snapgp.sites import RULES
from snapgp.solvers import Dense, Solver
from snapgp.tables import Sample, Schema


class Options(NamedTuple):
    kernel: str | Kernel = "matern52"
    inference: Any = "bayes"
    likelihood: Any = "gaussian"
    solver: str | Solver = "auto"
    noise_variance: float | None = None
    n_draws: int = 16
    random_state: Any = 0
    mean: str | Mean | Callable[[np.ndarray], np.ndarray] = "constant"
    priors: Mapping[str, Prior] | None = None
    normalize: bool = True
    missing: str = "raise"
    approximation: str = "auto"
    monotonic: Mapping[str | int, int] | None = None
    device: str = "cpu"

    def check(self) -> None:
        if self.approximation not in ("auto", *RULES):
            raise ValueError(
                f"approximation must be one of {['auto', *RULES]}, not {self.approximation!r}."
            )
        if not isinstance(self.monotonic, Mapping | None):
            raise ValueError(f"monotonic must map columns to 1 or -1, not be {self.monotonic!r}.")
        if not isinstance(self.n_draws, int | np.integer) or self.n_draws < 1:
            raise ValueError(f"n_draws must be a positive whole number, not {self.n_draws!r}.")
        noise = self.noise_variance
        if noise is not None and not (isinstance(noise, numbers.Real) and 0 <= noise < math.inf):
            raise ValueError(
                f"noise_variance must be None or a number from 0 up, not {noise!r}. "
                "Variances for each row go to fit(X, y, noise_variance=...)."
            )

    def setup(
        self, kernel: Kernel, sample: Sample, schema: Schema, warp: Warp | None = None
    ) -> Setup:
        likelihood, identity = self.observation_model(), Scaling.identity(len(schema.columns))
        parts = (self.priors, warp or Warp(), likelihood, self.approximation, self.monotonic)
        setup = Setup(kernel, as_mean(self.mean), Dense(), identity, self.noise_variance, *parts)
        if self.normalize:
            y = setup.latent_guess(sample)
            y = likelihood.typical(y) if isinstance(likelihood, Likelihood) else y
            setup = setup._replace(
                scaling=Scaling.learn(sample.X, y, schema.columns, setup.mean.centers_y)
            )
        return setup._replace(
            solver=choose(self.solver, self.device, setup, sample, schema.columns)
        )

    def observation_model(self) -> Gaussian | Likelihood:
        likelihood = as_likelihood(self.likelihood)
        if isinstance(likelihood, Gaussian):
            if likelihood.variance is not None:
                raise ValueError(
                    "Give a known noise as noise_variance=, not inside the likelihood."
                )
            return Censored() if self.monotonic else likelihood  # with no limits, it is Gaussian
        return likelihood


def generator(random_state: Any) -> np.random.Generator:
    """A private generator, so that NumPy's global one is never touched."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise ValueError(
            f"random_state must be None, a seed from 0 up or a generator, not {random_state!r}."
        ) from None
