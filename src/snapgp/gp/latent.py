"""A model whose likelihood reaches the solver through a site rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from snapgp.backend import Array
from snapgp.gp.model import Model
from snapgp.kernels import Kernel
from snapgp.parameters import Role
from snapgp.sites import Condition, Natural, Observations, Rule, Settled, settle
from snapgp.solvers import Posterior, Probe, Solver

_UNSETTLED = 3.0
_LOWEST = -1e15  # evidence; the network reads it in single precision
_STEP = 1e-4


class Latent(NamedTuple):
    """The prior of one latent function."""

    kernel: Kernel
    solver: Solver
    entries: slice  # of θ; functions may share them


class Latents(NamedTuple):
    """The posterior of each latent function, for one θ."""

    functions: list[Posterior]
    sites: Natural
    log_evidence: float = 0.0  # the rule's
    log_unit: float = 0.0  # what was added to it to take it from the units of y to the model's
    settled: bool = True

    @property
    def jitter(self) -> Array:
        return self.functions[0].jitter

    def marginals(self, X: Array) -> tuple[Array, Array]:
        mean, variance = np.stack([function.marginals(X) for function in self.functions], axis=1)
        return mean, variance


@dataclass(slots=True, kw_only=True)
class LatentModel(Model):
    """`kernel` and `solver` are the first latent function's, and `y` is a guess at its values."""

    observed: Observations
    latents: Sequence[Latent]
    rule: Rule
    tolerance: float | None = (
        None  # in nats, of the sites at each step; by default from their number
    )
    best: tuple[float, Natural] | None = field(
        default=None, init=False
    )  # whose sites start the rule

    @property
    def gaussian(self) -> bool:
        return False

    def precise(self) -> "LatentModel":
        self.tolerance = 1e-9
        return self

    def take(self, rows: Array) -> "LatentModel":
        X = self.X[rows]
        latents = [f._replace(solver=f.solver.bind(f.kernel, self.mean, X)) for f in self.latents]
        observed, y = self.observed.take(rows), self.y[rows]
        return replace(self, solver=latents[0].solver, X=X, y=y, observed=observed, latents=latents)

    def batches(self, draws: np.ndarray) -> list[np.ndarray]:
        return list(draws)

    def condition(self, draws: np.ndarray) -> tuple[list[Any], np.ndarray]:
        posteriors = [self._condition(theta, draw=True)[0] for theta in draws]
        evidence = np.array([posterior.log_evidence for posterior in posteriors])
        return posteriors, evidence + self.space.log_prior(draws).value

    def with_sites(self, theta: np.ndarray, sites: Natural) -> Latents:
        return Latents([posterior for posterior, _ in self.prior(theta)(sites)], sites)

    def prior(self, theta: np.ndarray) -> Condition:
        full = self.space.expand(theta)
        distinct = {f.entries.start: f for f in self.latents}
        prepared = {
            start: f.solver.prepare(f.kernel, self.mean, full[f.entries], self.X)
            for start, f in distinct.items()
        }

        def condition(sites: Natural, slopes: np.ndarray | None = None) -> list[Any]:
            each = (own._replace(slopes=slopes, stencil=self.stencil) for own in sites.each())
            return [prepared[f.entries.start](s) for f, s in zip(self.latents, each, strict=True)]

        return condition

    def observed_at(self, full: np.ndarray) -> Observations:
        """With the likelihood's hyperparameters from the expanded θ."""
        values = {
            p.name: p.to_user(full[self.space.slices[p.name]]) for p in self.likelihood_parameters()
        }
        return self.observed._replace(likelihood=self.observed.likelihood.at(values))

    def likelihood_parameters(self) -> Sequence[Any]:
        first = self.latents[-1].entries.stop
        return [p for p in self.space.parameters if self.space.slices[p.name].start >= first]

    def _condition(self, theta: Array, draw: bool = False) -> tuple[Any, Callable[[bool], Probe]]:
        full, prior = self.space.expand(theta), self.prior(theta)
        observed, noisy = (
            self.observed_at(full),
            [p.role == Role.NOISE for p in self.likelihood_parameters()],
        )

        def condition(sites: Natural) -> list[Any]:
            if not any(noisy):
                return prior(sites)
            # For steering, treat the rows that count as if their sites were the noise itself.
            variances = 1.0 / sites.precision[0]
            ordinary = np.minimum(variances, 10 * observed.guess()[1][0])
            return prior(sites, 2.0 * ordinary[:, None] * np.array(noisy))  # type: ignore[call-arg]

        start = self.best[1] if self.best else _first_sites(observed)
        tolerance = _tolerance(start.shift.size) * (20 if draw else 1)
        tolerance = tolerance if draw or self.tolerance is None else self.tolerance
        state = settle(self.rule, observed, condition, start, tolerance)
        if self.best and not state.distance < _UNSETTLED:  # far from the best θ, its sites mislead
            afresh = settle(self.rule, observed, condition, _first_sites(observed), tolerance)
            state = afresh if not state.distance < afresh.distance else state
        unit = observed.likelihood.additive * float(np.log(observed.scale[0, 0])) * len(self.y)
        evidence = max(state.assessment.log_evidence + unit, _LOWEST)
        value = evidence + self.space.log_prior(theta).value
        if not draw and (self.best is None or value > self.best[0] - 1.0):
            self.best = (max(value, self.best[0]) if self.best else value, state.sites)
        posteriors = [posterior for posterior, _ in state.conditioned]
        settled = bool(state.distance < _UNSETTLED)
        latents = Latents(posteriors, state.sites, evidence, unit, settled)
        return latents, lambda informed: self._probe(full, condition, state, informed)

    def _probe(self, full: Array, condition: Condition, state: Settled, informed: bool) -> Probe:
        """The sites' own probes give the kernels' gradient; the rule gives the likelihood's."""
        size, first = len(full), self.latents[-1].entries.stop
        fit, complexity, information = np.zeros(size), np.zeros(size), np.zeros((size, size))
        observed, probes = (
            self.observed_at(full),
            [probe(informed) for _, probe in state.conditioned],
        )
        correct, rows = self.rule.implicit(observed, condition, state.sites, state.assessment)
        for latent, probe in zip(self.latents, probes, strict=True):
            index = np.r_[latent.entries, first:size][: len(probe.fit)]
            fit[index] += correct(probe.fit)
            complexity[index] += probe.complexity
            if informed:
                information[index[:, None], index] += probe.information
        for entry in range(first, size):
            step = _STEP * np.eye(size)[entry]
            scores = rows(self.observed_at(full + step)) - rows(self.observed_at(full - step))
            scores = scores.ravel() / (2 * _STEP)
            if not complexity[entry]:
                complexity[entry] = information[entry, entry] = scores @ scores
            fit[entry] = complexity[entry] + scores.sum()
        if informed and observed.likelihood.saturates:
            free = np.arange(size) if self.space.free is None else self.space.free
            information = _loosened(information, np.bincount(free, self.space.scales, size), state)
        alpha = probes[0].alpha  # a site of no precision would show the network a huge residual
        precisions = np.maximum(probes[0].precisions, abs(alpha) / 10)
        return Probe(fit, complexity, information if informed else None, alpha, precisions)


def _tolerance(n_sites: int) -> float:
    """Each site may stay a little off, until they are so many that their errors pull together."""
    return min(max(1e-5 * n_sites, 0.002), 50 / n_sites)


def _first_sites(observed: Observations) -> Natural:
    """A guess that is far outside the prior is distrusted, so that no wild value takes hold."""
    mean, variance = observed.guess()
    if observed.likelihood.wary:
        with np.errstate(over="ignore"):
            variance = variance + 0.1 * (1.0 + np.minimum(mean**4, 1e300))
    return Natural.pulling(0.0 * mean, mean / variance, 1.0 / variance)


def _loosened(information: np.ndarray, scales: np.ndarray, state: Settled) -> np.ndarray:
    """Sites that stand for clear labels grow with the signal, so they say little of its size."""
    variance = state.assessment.variance
    kept = np.average(1.0 / (1.0 + variance), weights=state.sites.precision * variance) ** 1.5
    along = information @ scales
    return information - (1.0 - kept) * np.outer(along, along) / (along @ scales + 1e-12)
