"""The thesis' two measurements on synthetic tasks: against random, and the trend comparison."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.stats import spearmanr

from snapgp import backend
from snapgp.estimators.functions import infer
from snapgp.evaluation.scores import Score
from snapgp.evaluation.tasks import log_evidence, thesis_tasks, theta_at
from snapgp.inference.fitting import resolve
from snapgp.inference.hyperparameters import Hyperparameters
from snapgp.kernels import SE
from snapgp.means import Zero
from snapgp.networks.hierarchical import Batch
from snapgp.networks.published import NOISE_VARIANCE, PRESETS, PRIORS
from snapgp.parameters import Data
from snapgp.solvers import Dense, Sites

WIDTHS = (2, 3, 4, 5, 8, 10, 15)
TREND_NAMES = ("signal variance", "length-scale 1", "length-scale 2")
_N_RANDOM = 1000


class Standing(NamedTuple):
    beaten: Score  # the share of random hyperparameters that have less evidence
    gap: Score  # nats of evidence below the optimiser


class Trend(NamedTuple):
    """A row for each task, and a column for each of `TREND_NAMES`."""

    generating: np.ndarray
    predicted: np.ndarray

    def correlations(self) -> list[float | None]:
        """Of the ranks, to three decimals; None if the prediction never changes."""
        pairs = zip(self.generating.T, self.predicted.T, strict=True)
        return [round(float(spearmanr(a, b)[0]), 3) if np.ptp(b) else None for a, b in pairs]


def against_random(
    methods: Sequence[str], n_columns: int, n_tasks: int = 100, seed: int = 0
) -> dict[str, Standing]:
    """On the same tasks of 30 rows: `methods`, then the median and the generating values."""
    rng = np.random.default_rng([seed, n_columns, 30])
    tasks, generating = thesis_tasks(rng, n_tasks, 30, n_columns)
    median = theta_at(np.full_like(generating, 0.5))
    evidence = {m: [f.diagnostics.log_evidence for f in fit_each(m, tasks)] for m in methods}
    random, optimum = np.empty((n_tasks, _N_RANDOM)), np.empty(n_tasks)
    with backend.blas_threads(30):
        evidence["median"] = log_evidence(SE(), median, tasks)
        evidence["generating"] = log_evidence(SE(), generating, tasks)
        for i, (X, y) in enumerate(zip(tasks.X, tasks.y, strict=True)):
            draws = theta_at(rng.random((_N_RANDOM, 1, n_columns + 1)))
            random[i] = log_evidence(SE(), draws, Batch.full(X[None], y[None]))[:, 0]
            # With many columns, most random values leave the rows uncorrelated and the evidence
            # flat, so some starts come from the long end of the range.
            long = theta_at(rng.uniform(0.65, 1.0, (4, n_columns + 1)))
            starts = [generating[i], draws[random[i].argmax(), 0], *long]
            optimum[i] = max(greatest_evidence(X, y, start) for start in starts)
    return {
        name: Standing(Score.of((values > random.T).mean(axis=0)), Score.of(optimum - values))
        for name, values in evidence.items()
    }


def trend(method: str, n_tasks: int = 500, seed: int = 0) -> Trend:
    """On tasks of 100 rows and two columns."""
    tasks, theta = thesis_tasks(np.random.default_rng([seed, 2, 100]), n_tasks, 100, 2)
    predicted = [[f.mode["signal_variance"], *_lengthscales(f)] for f in fit_each(method, tasks)]
    return Trend(np.exp(theta[:, [2, 0, 1]] * [2, 1, 1]), np.array(predicted))


def fit_each(method: str, tasks: Batch, n_draws: int = 2) -> list[Hyperparameters]:
    """In the tasks' own units, with their noise. A method that takes a prior gets `avigp`'s."""
    model = {} if resolve(method)[0] in PRESETS else {"kernel": "se", "priors": PRIORS}
    options = {"mean": "zero", "noise_variance": NOISE_VARIANCE, "normalize": False, **model}
    pairs = zip(tasks.X, tasks.y, strict=True)
    return [infer(X, y, inference=method, n_draws=n_draws, **options) for X, y in pairs]


def greatest_evidence(X: np.ndarray, y: np.ndarray, start: np.ndarray) -> float:
    """By L-BFGS with no prior, which `inference="lbfgs"` would add."""
    kernel, sites = SE().bind(Data.unscaled(X, y)), Sites(y, NOISE_VARIANCE)

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        posterior, probe = Dense().prepare(kernel, Zero(), theta, X)(sites)
        terms = probe(False)
        return -posterior.log_evidence, terms.complexity - terms.fit

    return -minimize(objective, start, jac=True, bounds=[(-8, 8)] * len(start), tol=1e-6).fun


def _lengthscales(fitted: Hyperparameters) -> np.ndarray:
    """For a mixture, the weighted geometric mean of each column's components."""
    if "weight" not in fitted.mode:
        return fitted.mode["lengthscale"]
    weight, lengthscale = (fitted.mode[name].reshape(2, -1) for name in ("weight", "lengthscale"))
    return np.exp(np.average(np.log(lengthscale), axis=1, weights=weight))
