"""The arguments that `GPRegressor` and `infer` share."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from snapgp.gp import Setup
from snapgp.inference.solver_choice import choose
from snapgp.kernels import Kernel
from snapgp.means import Mean, as_mean
from snapgp.parameters import Prior, Scaling, Warp
from snapgp.solvers import Dense, Solver
from snapgp.tables import Sample, Schema


class Options(NamedTuple):
    kernel: str | Kernel = "matern52"
    inference: Any = "bayes"
    likelihood: str = "gaussian"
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
        if self.likelihood != "gaussian":
            raise ValueError(f"likelihood must be 'gaussian', not {self.likelihood!r}.")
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
        mean, warp = as_mean(self.mean), warp or Warp()
        if self.normalize:
            y = warp.forward(sample.y - mean.given(sample.X))
            scaling = Scaling.learn(sample.X, y, schema.columns, mean.centers_y)
        else:
            scaling = Scaling.identity(len(schema.columns))
        setup = Setup(kernel, mean, Dense(), scaling, self.noise_variance, self.priors, warp)
        return setup._replace(
            solver=choose(self.solver, self.device, setup, sample, schema.columns)
        )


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
