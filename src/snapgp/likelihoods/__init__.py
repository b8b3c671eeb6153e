"""How function values are observed."""

from typing import Any

from snapgp.likelihoods.base import Likelihood, LogDensity, setting
from snapgp.likelihoods.censored import Censored
from snapgp.likelihoods.classes import Bernoulli, Softmax
from snapgp.likelihoods.counts import NegativeBinomial, Poisson
from snapgp.likelihoods.gaussian import Gaussian
from snapgp.likelihoods.gradients import WithGradients
from snapgp.likelihoods.heteroscedastic import Heteroscedastic
from snapgp.likelihoods.outputs import OutputNoise
from snapgp.likelihoods.student import StudentT

NAMED = {
    "gaussian": Gaussian,
    "student-t": StudentT,
    "poisson": Poisson,
    "negative-binomial": NegativeBinomial,
    "censored": Censored,
    "heteroscedastic": Heteroscedastic,
    "bernoulli": Bernoulli,
}


def as_likelihood(likelihood: Any) -> Gaussian | Likelihood:
    if isinstance(likelihood, str) and likelihood.lower() in NAMED:
        return NAMED[likelihood.lower()]()
    if isinstance(likelihood, Gaussian | Likelihood):
        return likelihood
    if callable(likelihood) and not isinstance(likelihood, type):
        return LogDensity(likelihood)
    raise ValueError(
        f"likelihood must be one of {list(NAMED)}, an object from snapgp.likelihoods or a function "
        f"log_density(y, f); not {likelihood!r}."
    )


__all__ = [
    "Bernoulli",
    "Censored",
    "Gaussian",
    "Heteroscedastic",
    "Likelihood",
    "LogDensity",
    "NegativeBinomial",
    "OutputNoise",
    "Poisson",
    "Softmax",
    "StudentT",
    "WithGradients",
    "as_likelihood",
    "setting",
]
