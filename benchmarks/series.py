"""The textbook Mauna Loa kernel beside scikit-learn, and `kernel="auto"` as a forecaster."""

import numpy as np
import pandas as pd
import peers  # noqa: F401  (silences the peers' warnings)
from common import parse, parser, read, rmse, show, timed
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as theirs

from snapgp import GPRegressor
from snapgp import kernels as ours


def first_nine_tenths(folder, name):
    X, y = read(folder, name)
    cut = int(0.9 * len(y))
    return X[:cut], y[:cut], X[cut:], y[cut:]


def seasonal_naive_with_drift(y, y_test):
    """Its RMSE with the drift taken over whichever number of past years does best."""
    years_ahead, growth = 1 + np.arange(len(y_test)) // 12, y[12:] - y[:-12]
    drifts = [growth[-months:].mean() for months in range(12, len(y), 12)]
    return min(rmse(np.resize(y[-12:], len(y_test)) + d * years_ahead, y_test) for d in drifts)


def mauna_loa(folder):
    """Both start from the values of scikit-learn's example, on centred y with a zero mean."""
    X, y, X_test, y_test = first_nine_tenths(folder, "co2")
    y, y_test = y - y.mean(), y_test - y.mean()
    reference = (
        50.0**2 * theirs.RBF(50.0)
        + 2.0**2 * theirs.RBF(100.0) * theirs.ExpSineSquared(1.0, 1.0, periodicity_bounds="fixed")
        + 0.5**2 * theirs.RationalQuadratic(1.0, 1.0)
        + 0.1**2 * theirs.RBF(0.1)
        + theirs.WhiteKernel(0.1**2)
    )
    kernel = (
        ours.SE(50.0, 50.0**2)
        + ours.SE(100.0, 2.0**2) * ours.Periodic(1.0, 1.0, fixed=["period"])
        + ours.RationalQuadratic(1.0, 0.5**2, alpha=1.0)
        + ours.SE(0.1, 0.1**2)
    )
    other, seconds = timed(lambda: GaussianProcessRegressor(reference).fit(X, y))
    rows = {"scikit-learn": (seconds, other.log_marginal_likelihood_value_, other)}
    for inference in ("map", "bayes"):
        gp, seconds = timed(lambda i=inference: GPRegressor(kernel, i, mean="zero").fit(X, y), 1)
        rows[inference] = (seconds, gp.diagnostics_.log_evidence, gp)
    table = {name: (*row[:2], rmse(row[2].predict(X_test), y_test)) for name, row in rows.items()}
    show("Mauna Loa", pd.DataFrame(table, index=["seconds", "log evidence", "forecast RMSE"]).T)


def forecasts(folder):
    table = {}
    for name in ("co2", "airline"):
        X, y, X_test, y_test = first_nine_tenths(folder, name)
        gp, seconds = timed(lambda X=X, y=y: GPRegressor("auto").fit(X, y))
        print(f"\n{name}\n{gp.describe()}")
        table[name] = {
            "auto": rmse(gp.predict(X_test), y_test),
            "seasonal naive with drift": seasonal_naive_with_drift(y, y_test),
            "seconds": seconds,
        }
    show("Forecast RMSE on the last tenth", pd.DataFrame(table).T)


if __name__ == "__main__":
    data = parse(parser(__doc__)).data
    mauna_loa(data)
    forecasts(data)
