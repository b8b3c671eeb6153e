"""Small models that differ only in their data, climbing to their modes as one batch.

A small fit spends its time in Python, and a batch pays for that once.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from snapgp.gp import Evaluation, Model
from snapgp.inference.amortized import Peak, better_peak
from snapgp.inference.ascent import MAX_ROUNDS, Ascent
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.restarts import other_starts
from snapgp.kernels import On, Product, Sum
from snapgp.kernels.separable import Separable
from snapgp.kernels.stationary import Stationary
from snapgp.networks.attention import Weights
from snapgp.networks.reading import MAX_PARAMETERS, context, read
from snapgp.networks.steering import steer
from snapgp.solvers import Dense

_BATCH_ELEMENTS = 160_000  # of all its kernel matrices
_DATA_FREE = (Stationary, Separable, Sum, Product, On)  # they keep nothing of the rows when bound


class _Summary(NamedTuple):
    """What diagnostics read of a posterior."""

    log_evidence: float
    jitter: float


def kind_of(model: Model) -> Hashable | None:
    """Equal for models that can share a batch, given one `Options`; None if it must go alone."""
    space = model.space
    plain = model.gaussian and model.direct and type(model.solver) is Dense
    if not (plain and 0 < space.size <= MAX_PARAMETERS and model.solver.subset(model.X) is None):
        return None
    if not all(isinstance(node, _DATA_FREE) for node in model.kernel.nodes()):
        return None
    if not model.y @ model.y > 1e-20:  # a constant target is not fitted
        return None
    priors = np.concatenate([space.center, space.spread, space.expand(space.start)])
    held = None if space.free is None else space.free.tobytes()
    return model.X.shape, tuple(column[:2] for column in model.columns), held, priors.tobytes()


def batch_size(model: Model) -> int:
    return max(1, _BATCH_ELEMENTS // max(len(model.y), model.space.size, 25) ** 2)


def find_modes(
    models: Sequence[Model], weights: Weights, diagnostics: Sequence[Diagnostics]
) -> list[Peak | None]:
    """What `find_mode` gives each, but with no posterior. None where the network stalls."""
    whole = _stacked(models)
    space, features, memory = whole.space, context(whole), None
    trial = whole.evaluate(np.tile(space.confine(space.start), (len(models), 1)))
    ascents = [Ascent(p, p.value, d) for p, d in zip(_points(trial), diagnostics, strict=True)]
    # `active` numbers the models in `trial`, and `going` marks those of them that still climb.
    active, ended = np.arange(len(models)), np.zeros(len(models), dtype=bool)
    going = ~ended
    for _ in range(MAX_ROUNDS):
        reading = read(whole, trial)
        reading = reading._replace(prior_curvature=reading.prior_curvature + 0.0 * reading.theta)
        numbers, gains = active.tolist(), reading.gain.tolist()
        for place in np.flatnonzero(going).tolist():
            number = numbers[place]
            ended[number] = ascents[number].ends_on_reading((reading, place), gains[place])
        if not (going := going & ~ended[active]).any():
            break
        theta, memory = steer(weights, _select(reading, going), features, _select(memory, going))
        active, trial = active[going], _some(whole, active[going]).evaluate(space.confine(theta))
        for number, point in zip(active.tolist(), _points(trial), strict=True):
            ended[number] = ascents[number].ends_on_step(point, point.value)
        going = ~ended[active] & [not ascents[number].stalled for number in active]
        if not going.any():
            break
        if going.mean() < 0.5:  # factorising these again costs less than probing the others
            active, memory = active[going], _select(memory, going)
            trial, going = _some(whole, active).evaluate(trial.theta[going]), going[going]
    outcomes = zip(models, ascents, ended, strict=True)
    return [_peak(model, weights, ascent) if done else None for model, ascent, done in outcomes]


def _stacked(models: Sequence[Model]) -> Model:
    first = models[0]
    likelihood = first.likelihood
    if likelihood.variance is not None:
        variances = [model.likelihood.variance + 0.0 * model.y for model in models]
        likelihood = replace(likelihood, variance=np.array(variances))
    X, y = np.array([model.X.T for model in models]).mT, np.array([model.y for model in models])
    return replace(first, X=X, y=y, likelihood=likelihood)


def _some(whole: Model, chosen: np.ndarray) -> Model:
    likelihood = replace(whole.likelihood, variance=_select(whole.likelihood.variance, chosen))
    return replace(whole, X=whole.X[chosen], y=whole.y[chosen], likelihood=likelihood)


def _points(batch: Evaluation) -> list[Evaluation]:
    summaries = map(
        _Summary, batch.posterior.log_evidence.tolist(), batch.posterior.jitter.tolist()
    )
    parts: Any = zip(batch.theta, batch.value.tolist(), summaries, strict=True)
    return [Evaluation(theta, value, None, summary, None) for theta, value, summary in parts]  # type: ignore[arg-type]


def _peak(model: Model, weights: Weights, ascent: Ascent) -> Peak:
    peak = Peak(ascent.best, _select(*ascent.anchor))
    for theta in other_starts(model, peak.reading.probe):
        peak = better_peak(model, weights, theta, peak, ascent.diagnostics)
    return peak


def _select(batch: Any, index: Any) -> Any:
    """From every array in nested lists and named tuples."""
    if batch is None:
        return None
    if isinstance(batch, np.ndarray):
        return batch[index]
    parts = [_select(part, index) for part in batch]
    return parts if isinstance(batch, list) else batch._make(parts)
