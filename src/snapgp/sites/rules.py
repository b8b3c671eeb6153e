"""Expectation propagation, variational inference and Laplace's method, as updates of sites."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from snapgp.likelihoods.base import log_normal
from snapgp.sites.natural import LEAST_PRECISION, Natural, limited
from snapgp.sites.observations import Observations
from snapgp.solvers import Conditioned, Posterior

Condition = Callable[[Natural], list[Conditioned]]  # one result for each latent function
RowTerms = Callable[[Observations], np.ndarray]


class Assessment(NamedTuple):
    """What a rule makes of the posterior under some sites."""

    log_evidence: float
    merit: float | None  # what each update should raise, if the rule has such a thing
    proposal: Natural
    mean: np.ndarray  # of the latent values
    variance: np.ndarray
    row_terms: RowTerms  # those of the evidence, as they depend on the likelihood's parameters


class Rule(ABC):
    step = 1.0  # the share of a proposal to take at first

    @abstractmethod
    def assess(
        self, observed: Observations, sites: Natural, posteriors: Sequence[Posterior]
    ) -> Assessment: ...

    def implicit(
        self, observed: Observations, condition: Condition, sites: Natural, at: Assessment
    ) -> tuple[Callable[[np.ndarray], np.ndarray], RowTerms]:
        """Corrections to the probe's `fit` and to the row terms, for the way that sites follow θ.

        There are none if the evidence is stationary in the sites.
        """
        return lambda fit: fit, at.row_terms


class Propagation(Rule):
    """All sites at once match the moments of their cavity times their likelihood."""

    step = 0.85

    def assess(
        self, observed: Observations, sites: Natural, posteriors: Sequence[Posterior]
    ) -> Assessment:
        mean, variance = cavities(sites, posteriors)
        value, slope, curvature = observed.average("tilted", mean, variance)
        precision = limited(curvature / np.maximum(1.0 - variance * curvature, 1e-10))
        proposal = Natural.pulling(mean, slope * (1.0 + variance * precision), precision)
        own = log_normal(sites.values - mean, variance + 1.0 / sites.precision)
        marginal = variance / (1.0 + variance * sites.precision)
        return Assessment(
            _evidence(posteriors, value, own),
            None,
            proposal,
            mean + marginal * sites.slope(mean),
            marginal,
            lambda other: other.average("tilted", mean, variance).value,
        )


class Variational(Rule):
    """A natural-gradient step on the evidence lower bound."""

    def assess(
        self, observed: Observations, sites: Natural, posteriors: Sequence[Posterior]
    ) -> Assessment:
        mean, variance = _marginals(posteriors)
        value, slope, curvature = observed.average("expected", mean, variance)
        own = log_normal(sites.values - mean, 1.0 / sites.precision)
        bound = _evidence(posteriors, value, own - 0.5 * variance * sites.precision)
        return Assessment(
            bound,
            bound,
            Natural.pulling(mean, slope, curvature),
            mean,
            variance,
            lambda other: other.average("expected", mean, variance).value,
        )


class Laplace(Rule):
    """A Newton step towards the mode of the latent values."""

    def assess(
        self, observed: Observations, sites: Natural, posteriors: Sequence[Posterior]
    ) -> Assessment:
        mean, variance = _marginals(posteriors)
        value, slope, curvature, _ = _derivatives(observed, mean)
        proposal = Natural.pulling(mean, slope, curvature)
        own = log_normal(sites.values - mean, 1.0 / sites.precision)
        lag = np.log(np.maximum(1.0 + variance * (proposal.precision - sites.precision), 1e-3))
        evidence = _evidence(posteriors, value, own + 0.5 * lag)
        joint = value.sum() - 0.5 * (mean * sites.slope(mean)).sum()
        return Assessment(evidence, joint, proposal, mean, variance, lambda other: value)

    def implicit(
        self, observed: Observations, condition: Condition, sites: Natural, at: Assessment
    ) -> tuple[Callable[[np.ndarray], np.ndarray], RowTerms]:
        """The determinant pulls on the mode. Adding a little of that pull shows its effect."""
        third = _derivatives(observed, at.mean)[3]
        pull = np.where(sites.precision > 10 * LEAST_PRECISION, 0.5 * at.variance * third, 0.0)
        ((posterior, probe),) = condition(sites._replace(shift=sites.shift + _NUDGE * pull))
        moved = (posterior.fitted()[0] - at.mean) / _NUDGE

        def row_terms(other: Observations) -> np.ndarray:
            value, slope, curvature, _ = _derivatives(other, at.mean)
            return value + moved * slope - 0.5 * at.variance * limited(curvature)

        nudged = probe(False).fit
        return (
            lambda fit: fit + np.r_[nudged - fit[: len(nudged)], 0 * fit[len(nudged) :]] / _NUDGE,
            row_terms,
        )


_NUDGE = 1e-4
RULES: dict[str, Rule] = {"ep": Propagation(), "variational": Variational(), "laplace": Laplace()}


def cavities(sites: Natural, posteriors: Sequence[Posterior]) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each latent value without its own site."""
    mean, total = np.stack([posterior.leave_one_out() for posterior in posteriors], axis=1)
    return mean, np.maximum(total - 1.0 / sites.precision, 1e-15 * total)


def _marginals(posteriors: Sequence[Posterior]) -> tuple[np.ndarray, np.ndarray]:
    mean, variance = np.stack([posterior.fitted() for posterior in posteriors], axis=1)
    return mean, np.maximum(variance, 1e-14)


def _evidence(posteriors: Sequence[Posterior], true: np.ndarray, own: np.ndarray) -> float:
    """That of the sites, with their `own` terms replaced by the likelihood's."""
    evidence = float(sum(p.log_evidence for p in posteriors) + true.sum() - own.sum())
    return evidence if math.isfinite(evidence) else -math.inf


def _derivatives(observed: Observations, f: np.ndarray) -> tuple[np.ndarray, ...]:
    """The log density, its slope, minus its second derivative and its third, from five points."""
    h = 0.02 * np.sqrt(np.minimum(observed.guess()[1], 1.0))
    a, b, c, d, e = observed.log_density(f + h * np.arange(-2.0, 3.0)[:, None, None])
    slope, bend = (8 * (d - b) - (e - a)) / 12, (30 * c - 16 * (b + d) + a + e) / 12
    return c, slope / h, bend / h**2, (e - a - 2 * (d - b)) / (2 * h**3)
