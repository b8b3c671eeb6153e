"""Ten-fold cross-validation on real data."""

from typing import NamedTuple

import numpy as np
from sklearn.model_selection import KFold

from snapgp.estimators.regressor import GPRegressor
from snapgp.evaluation.scores import Score

N_FOLDS = 10


class Accuracy(NamedTuple):
    """In the units of y, over the folds."""

    rmse: Score
    nlpd: Score  # minus the log predictive density of an observation


def cross_validate(
    model: GPRegressor, X: np.ndarray, y: np.ndarray, max_rows: int = 2000, seed: int = 0
) -> Accuracy:
    """A longer data set is cut to `max_rows` random rows, as AHGP's authors do."""
    rows = np.random.default_rng(seed).permutation(len(y))[:max_rows]
    X, y = X[rows], y[rows]
    rmse, nlpd = [], []
    for train, test in KFold(N_FOLDS).split(X):
        model.fit(X[train], y[train])
        rmse.append(np.sqrt(np.mean((model.predict(X[test]) - y[test]) ** 2)))
        nlpd.append(-model.log_predictive_density(X[test], y[test]).mean())
    return Accuracy(Score.of(rmse), Score.of(nlpd))
