"""The record of what a fit did."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from snapgp.gp import Evaluation, Latents, Setup
from snapgp.likelihoods import Censored


@dataclass
class Diagnostics:
    inference: str = "bayes"
    solver: str = "dense"
    converged: bool = True
    n_probes: int = 0  # factorisations of all rows with a gradient, to find the mode
    n_subset_probes: int = 0  # the cheaper ones on a subset of the rows, before them
    n_starts: int = 0
    fallback: str | None = None  # "lbfgs" if the optimiser had to take over
    trace: list[float] = field(default_factory=list)  # the log posterior after each accepted step
    log_posterior: float = 0.0  # at the mode, up to a constant
    log_evidence: float = 0.0  # at the mode, as a density in the units of y
    jitter: float = 0.0  # the variance added for numerical safety, in the units of y squared
    efficiency: float | None = None  # the draws' effective share under importance weighting
    corrected: bool = False  # whether poor draws had to be corrected
    r_hat: float | None = None  # for "mcmc": the worst over the hyperparameters
    ess: float | None = None
    n_dropped: int = 0  # rows with missing values
    n_copies: int = 0  # exact copies of another row, which count once
    notes: list[str] = field(default_factory=list)
    likelihood: str = "Gaussian"
    approximation: str | None = None  # the site rule

    @cached_property
    def outliers(self) -> list[int]:
        """The positions of rows with wild values. They are sought when first asked for."""
        return vars(self).get("find_outliers", list)()

    def accept(self, value: float) -> None:
        if not self.trace or value > self.trace[-1]:
            self.trace.append(float(value))

    def record(self, setup: Setup, y: np.ndarray, mode: Evaluation) -> None:
        jacobian = setup.warp.log_slope(y).sum() - len(y) * math.log(setup.scaling.y_scale)
        if isinstance(mode.posterior, Latents):
            jacobian, self.approximation = -mode.posterior.log_unit, setup.rule
            self.converged &= mode.posterior.settled
            plain = setup.monotonic and repr(setup.likelihood) == repr(Censored())
            self.likelihood = "Gaussian" if plain else type(setup.likelihood).__name__
        self.solver = setup.solver.name
        self.log_posterior = float(mode.value)
        self.log_evidence = float(mode.posterior.log_evidence + jacobian)
        self.jitter = float(mode.posterior.jitter) * setup.scaling.y_variance
