"""Each value of `inference=`, as a function from a model to its mode and draws."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from snapgp.gp import Evaluation, LatentModel, Model
from snapgp.inference import latent_mcmc, mcmc, reference
from snapgp.inference.amortized import Peak, find_mode, polish
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.draws import amortized_posterior, checked_draws, draw
from snapgp.inference.lbfgs import optimise_with_restarts
from snapgp.inference.options import generator
from snapgp.networks.attention import Weights
from snapgp.networks.posterior import SkewedNormal
from snapgp.solvers import Posterior


class Job(NamedTuple):
    model: Model
    weights: Weights
    n_draws: int
    random_state: object
    diagnostics: Diagnostics
    start: np.ndarray | None = None  # a warm one

    def peak(self) -> Peak:
        # Sites follow θ, so a step tends to gain more than their probe promises.
        strict = {} if self.model.gaussian else {"near": 0.25}
        return find_mode(self.model, self.weights, self.diagnostics, self.start, **strict)

    def exact_peak(self) -> Peak:
        peak = self.peak()
        return polish(self.model.precise(), peak, self.diagnostics, tolerance=1e-3)


class Estimate(NamedTuple):
    mode: Evaluation
    draws: np.ndarray
    posteriors: list[Posterior]
    chains: np.ndarray | None = None  # all that MCMC drew
    origins: np.ndarray | None = None

    @classmethod
    def point(cls, mode: Evaluation) -> "Estimate":
        return cls(mode.without_probe(), mode.theta[None], [mode.posterior])


def bayes(job: Job) -> Estimate:
    peak, draws = checked_draws(
        job.model,
        job.weights,
        job.peak(),
        job.n_draws,
        generator(job.random_state),
        job.diagnostics,
    )
    return Estimate(peak.evaluation, draws.theta, draws.posteriors, origins=draws.origins)


def amortized_map(job: Job) -> Estimate:
    return Estimate.point(job.peak().evaluation)


def fixed(job: Job) -> Estimate:
    return Estimate.point(job.model.precise().evaluate(job.model.space.stated()))


def lbfgs(job: Job) -> Estimate:
    start = job.model.space.start if job.start is None else job.start
    rng = generator(job.random_state)
    return Estimate.point(optimise_with_restarts(job.model.precise(), start, rng, job.diagnostics))


def laplace(job: Job) -> Estimate:
    peak = job.exact_peak()
    return _from(job, peak, reference.laplace(job.model, peak), generator(job.random_state))


def advi(job: Job) -> Estimate:
    peak, rng = job.exact_peak(), generator(job.random_state)
    return _from(job, peak, reference.advi(job.model, peak, rng, job.diagnostics), rng)


def markov_chains(job: Job) -> Estimate:
    peak, rng = job.exact_peak(), generator(job.random_state)
    q = amortized_posterior(job.model, job.weights, peak)
    if isinstance(job.model, LatentModel):
        found = latent_mcmc.sample(job.model, q, peak.evaluation, job.n_draws, rng, job.diagnostics)
        return Estimate(peak.evaluation, *found)
    chains = mcmc.sample(job.model, q, job.n_draws, rng, job.diagnostics)
    flat = chains.reshape(-1, chains.shape[-1])
    draws = flat[np.linspace(len(flat) - 1, 0, job.n_draws, endpoint=False).astype(int)]
    return Estimate(peak.evaluation, draws, job.model.condition(draws)[0], chains)


def _from(job: Job, peak: Peak, q: SkewedNormal, rng: np.random.Generator) -> Estimate:
    draws = draw(job.model, q, job.n_draws, rng)
    return Estimate(peak.evaluation, draws.theta, draws.posteriors)


POINT_ESTIMATES = ("map", "fixed", "lbfgs")
METHODS: dict[str, Callable[[Job], Estimate]] = {
    "bayes": bayes,
    "map": amortized_map,
    "fixed": fixed,
    "lbfgs": lbfgs,
    "laplace": laplace,
    "advi": advi,
    "mcmc": markov_chains,
}
