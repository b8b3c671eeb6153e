"""The state-space solver's posterior, in the caller's order of rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from snapgp.kernels import Kernel
from snapgp.solvers.base import Posterior, Sites
from snapgp.solvers.exact import prior_paths
from snapgp.solvers.single import SinglePosterior
from snapgp.solvers.state_space.form import Form
from snapgp.solvers.state_space.series import Series
from snapgp.solvers.state_space.terms import Terms


@dataclass(frozen=True, eq=False)
class StateSpacePosterior(SinglePosterior):
    series: Series
    order: np.ndarray  # sorts the first rows by time; any others are in order already
    added: float  # to every site's variance

    @property
    def jitter(self) -> float:
        return self.added

    def marginals(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means, variances = self.series.marginals(X)
        return means[:, 0], abs(variances + self.series.form.unexplained(X))

    def joint(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.mean(X), self.series.covariance(X) + self.series.form.unexplained(X, True)

    def fitted(self) -> tuple[np.ndarray, np.ndarray]:
        means, variances = self.series.smooth().moments()
        mean, variance = unsort(means[:, 0], self.order), unsort(variances, self.order)
        white = self.series.form.terms.white_variances(self.theta, self.X)
        if white.ndim:  # it was filtered as noise, but is part of the function
            share = white / unsort(self.series.noise, self.order)
            mean += share * (self.sites.values - mean)
            variance = (1.0 - share) * ((1.0 - share) * variance + white)
        return mean, variance

    def leave_one_out(self) -> tuple[np.ndarray, np.ndarray]:
        alpha, precisions = (unsort(v, self.order) for v in self.series.smooth().solution())
        return self.sites.values - alpha / precisions, 1.0 / precisions

    def sample_paths(
        self, n_samples: int, anchors: np.ndarray, n_features: int, rng: np.random.Generator
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Paths of the prior, corrected by what they got wrong about the data."""
        old = self.series
        prior = prior_paths(self, self.prior_mean, n_samples, anchors, n_features, rng)
        noise = np.sqrt(old.noise)[:, None] * rng.standard_normal((len(old.X), n_samples))
        errors = old.values - prior(old.X) - noise
        series, _ = Series.empty(old.form, n_samples).extended(old.X, errors, old.noise)
        return lambda X: prior(X) + series.marginals(X)[0]

    def with_kernel(self, kernel: Kernel) -> Posterior:
        terms = Terms.of(kernel, self.X, self.series.form.terms.time)
        form = Form(terms, self.prior_mean, self.theta, self.X.shape[1])
        return replace(self, kernel=kernel, series=replace(self.series, form=form))

    def extended(self, X: np.ndarray, sites: Sites) -> Posterior | None:
        """With the rows that `X` and `sites` have after its own, at a cost that only they set.

        None unless they come in order, after the others, and at known stations.
        """
        new, terms = slice(len(self.X), None), self.series.form.terms
        gaps = np.diff(X[new, terms.time], prepend=self.series.times[-1])
        if (gaps < 0).any() or not terms.knows(X[new]):
            return None
        noise = np.broadcast_to(sites.variances, len(X))[new] + self.added
        noise += terms.white_variances(self.theta, X[new])
        series, filtered = self.series.extended(X[new], sites.values[new, None], noise)
        if not filtered.sound:
            return None
        log_evidence, misfit = np.add(filtered.evidence(), (self.log_evidence, self.misfit))
        return replace(
            self, X=X, sites=sites, log_evidence=log_evidence, misfit=misfit, series=series
        )


def sort(rows: np.ndarray, order: np.ndarray) -> np.ndarray:
    return np.concatenate([rows.take(order, axis=0), rows[len(order) :]]) if len(order) else rows


def unsort(rows: np.ndarray, order: np.ndarray) -> np.ndarray:
    result = rows.copy()
    result[order] = rows[: len(order)]
    return result
