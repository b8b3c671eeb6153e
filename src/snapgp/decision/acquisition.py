"""How much a point is worth measuring, averaged over draws, with analytic gradients.

A utility maps the objectives' means and stds (objectives, draws, points) to a score for each draw
and point, and to that score's slopes in them. Objectives are minimised.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from snapgp.decision.surrogate import Surrogate

Utility = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, ...]]

_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)
_CONFIDENCE = 2.0  # standard deviations


def log_shortfall(limit: np.ndarray, mean: np.ndarray, std: np.ndarray) -> tuple[np.ndarray, ...]:
    """log E[max(limit - y, 0)] and its slopes, accurate however far `limit` is below the mean."""
    z = (limit - mean) / std
    distance = abs(z)
    mills = math.sqrt(math.pi / 2) * special.erfcx(distance / math.sqrt(2))
    tail = np.where(distance < 1e4, 1 - distance * mills, 1 / (3 + z * z))
    log_pdf = -0.5 * z * z - _LOG_ROOT_2PI
    above = z > 0
    pdf = np.exp(np.maximum(log_pdf, -700) * above)  # below, it is factored out as `log_pdf`
    total = pdf * tail + z * above
    cdf = np.where(above, 1 - pdf * mills, mills)
    scaled = std * total
    return np.log(scaled) + log_pdf * ~above, -cdf / scaled, pdf / scaled


def improvement(best: np.ndarray) -> Utility:
    """Log expected improvement on each draw's `best` value."""

    def utility(mean: np.ndarray, std: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        value, d_mean, d_std = log_shortfall(best[: mean.shape[1], None], mean, std)
        return value[0], d_mean, d_std

    return utility


def hypervolume_improvement(lower: np.ndarray, upper: np.ndarray) -> Utility:
    """Its log expectation, exact for independent objectives, from `pareto.open_boxes`."""
    levels, which = zip(
        *map(np.unique_inverse, np.r_[np.maximum(lower, -1e9), upper].T), strict=True
    )
    width = max(map(len, levels))
    limits = np.array([np.resize(own, width) for own in levels])[..., None, None]
    objectives, (bottom, top) = (
        np.arange(len(levels))[:, None],
        np.split(np.array(which), 2, axis=1),
    )

    def utility(mean: np.ndarray, std: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        parts = np.array(log_shortfall(limits, mean[:, None], std[:, None]))
        low, high = parts[:, objectives, bottom], parts[:, objectives, top]
        ratio = np.exp(np.clip(low[0] - high[0], -700, -1e-12))
        value, shares = _log_sum((high[0] + np.log1p(-ratio)).sum(axis=0))
        d_mean, d_std = (shares * (high[1:] - ratio * low[1:]) / (1 - ratio)).sum(axis=2)
        return value, d_mean, d_std

    return utility


def confidence_bound(mean: np.ndarray, std: np.ndarray) -> tuple[np.ndarray, ...]:
    """The same for every draw: their average bound."""
    bound = (_CONFIDENCE * std - mean)[0].mean(axis=0) + 0 * mean[0]
    return bound, np.full_like(mean, -1.0), np.full_like(std, _CONFIDENCE)


@dataclass(frozen=True)
class Acquisition:
    """The log of the draws' mean of exp(utility) times the chance that all constraints hold."""

    utility: Utility | None
    objectives: Sequence[Surrogate]
    constraints: Sequence[Surrogate]
    path: Callable[[np.ndarray], np.ndarray] | None = None  # a Thompson sample to subtract

    def thinned(self, n_draws: int) -> "Acquisition":
        objectives = [surrogate.thinned(n_draws) for surrogate in self.objectives]
        constraints = [surrogate.thinned(n_draws) for surrogate in self.constraints]
        return replace(self, objectives=objectives, constraints=constraints)

    def __call__(
        self, unit: np.ndarray, with_gradient: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        scores = np.zeros((1, len(unit)))
        terms: list[tuple] = []  # for each model: its pull-back, and the slopes to feed it
        if self.utility:
            means, stds, pull_backs = zip(*(s.predict(unit) for s in self.objectives), strict=True)
            scores, d_mean, d_std = self.utility(np.array(means), np.array(stds))
            terms += zip(pull_backs, d_mean, d_std, strict=True)
        for constraint in self.constraints:
            mean, std, pull_back = constraint.predict(unit)
            z = (constraint.scaling.targets(0.0) - mean) / std
            hazard = math.sqrt(2 / math.pi) / special.erfcx(np.maximum(-z / math.sqrt(2), -25))
            scores = scores + special.log_ndtr(z)
            terms.append((pull_back, -hazard / std, -hazard * z / std))
        value, shares = _log_sum(scores)
        gradient = np.zeros_like(unit)
        if with_gradient:
            gradient += sum(pull(shares * d_mean, shares * d_std) for pull, d_mean, d_std in terms)
        if self.path:
            value = value - self.path(unit)
            gradient -= _differences(self.path, unit) if with_gradient else 0.0
        return value - math.log(len(scores)), gradient


def _log_sum(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along the first axis, and each term's share."""
    top = logs.max(axis=0)
    terms = np.exp(np.maximum(logs - top, -700))
    total = terms.sum(axis=0)
    return top + np.log(total), terms / total


def _differences(function: Callable[[np.ndarray], np.ndarray], unit: np.ndarray) -> np.ndarray:
    steps = 1e-5 * np.multiply.outer([1, -1], np.eye(unit.shape[1]))
    ahead, behind = function((unit[:, None] + steps[:, None]).reshape(-1, unit.shape[1])).reshape(
        2, -1
    )
    return (ahead - behind).reshape(unit.shape) / 2e-5
