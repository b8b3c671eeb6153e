"""Repeating a rule until its sites stand still."""

from typing import NamedTuple

import numpy as np

from snapgp.sites.natural import Natural
from snapgp.sites.observations import Observations
from snapgp.sites.rules import Assessment, Condition, Rule
from snapgp.solvers import Conditioned

_MAX_ROUNDS = 200
_PATIENCE = 12  # rounds without progress
_MEMORY = 5


class Settled(NamedTuple):
    sites: Natural
    conditioned: list[Conditioned]
    assessment: Assessment
    distance: float  # roughly the nats by which the proposal would move the posterior


def settle(
    rule: Rule, observed: Observations, condition: Condition, sites: Natural, tolerance: float
) -> Settled:
    """Updates are extrapolated from the last few (Anderson's method), and halved if they harm."""

    def attempt(sites: Natural) -> Settled:
        conditioned = condition(sites)
        at = rule.assess(observed, sites, [posterior for posterior, _ in conditioned])
        change = np.subtract(at.proposal, sites)
        each = _standardised(change, at)
        together = (change[0] - at.mean * change[1]).sum(
            axis=-1
        )  # pulls on the common level add up
        with np.errstate(over="ignore"):
            level = (together**2 / (1.0 + sites.precision.sum(axis=-1))).sum()
            return Settled(sites, conditioned, at, 0.5 * (each @ each + level))

    state, step, history = attempt(sites), rule.step, list[tuple[np.ndarray, np.ndarray]]()
    nearest, idle = state, 0
    for _ in range(_MAX_ROUNDS):
        if state.distance < tolerance or idle == _PATIENCE:
            break
        change = np.subtract(state.assessment.proposal, state.sites)
        history = [*history[-_MEMORY:], (np.array(state.sites), change)]
        trial = attempt(_extrapolated(history, step, state.assessment))
        idle += 1
        if _better(trial, nearest):
            nearest, idle = trial, 0
        if _acceptable(trial, state):
            state, step = trial, min(1.3 * step, rule.step)
        else:
            history, step = [], step / (2.0 if len(history) == 1 else 1.2)
    return state if state.distance < tolerance else nearest


def _better(trial: Settled, state: Settled) -> bool:
    new, old = trial.assessment.merit, state.assessment.merit
    if new is None or old is None:
        return trial.distance < 0.9 * state.distance
    return new > old + 1e-3 * min(state.distance, 1.0)


def _acceptable(trial: Settled, state: Settled) -> bool:
    new, old = trial.assessment.merit, state.assessment.merit
    if new is None or old is None:
        return trial.distance < 3 * state.distance
    return new > old - 1e-9 * (1 + abs(old))


def _extrapolated(history: list, step: float, at: Assessment) -> Natural:
    (sites, change), earlier = history[-1], history[:-1]
    # No site may gain so much precision, or pull so hard, that the likelihood's shape is forgotten.
    strain = abs(change[0] - at.mean * change[1]) * np.sqrt(at.variance) + change[1] * at.variance
    step = step * np.minimum(1.0, (30.0 / np.maximum(strain, 1e-300)) ** 0.5)
    plain = target = sites + step * change
    if earlier and strain.max() < 30.0:
        basis = np.array([_standardised(change - old, at) for _, old in earlier])
        gram = basis @ basis.T
        gram += np.diag(1e-4 * gram.diagonal() + 1e-300)
        shares = np.linalg.solve(gram, basis @ _standardised(change, at))
        for share, (old_sites, old) in zip(shares, earlier, strict=True):
            target = target - share * (plain - old_sites - step * old)
    precision = np.maximum(target[1], 0.3 * plain[1])
    return Natural.pulling(at.mean, target[0] - target[1] * at.mean, precision)


def _standardised(change: np.ndarray, at: Assessment) -> np.ndarray:
    """A change of sites as the moves of each marginal's mean and width, in its own units."""
    pull = (change[0] - at.mean * change[1]) * np.sqrt(at.variance)
    return np.concatenate([pull, 0.5**0.5 * change[1] * at.variance], axis=None)
